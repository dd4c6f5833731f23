"""Kubewarden: each policy has its own webhook, named SCOPE-POLICY.kubewarden.admission."""

import re

from kubectl_secure.refusals.engines.syntax import one_line, split_webhook_prefix
from kubectl_secure.refusals.violation import Violation

_SUFFIX = ".kubewarden.admission"


def parse(text: str) -> list[Violation]:
    webhook, body = split_webhook_prefix(text)
    if not webhook.endswith(_SUFFIX):
        return []
    policy = re.sub("^(clusterwide|namespaced)-", "", webhook.removesuffix(_SUFFIX))
    return [Violation("kubewarden", policy, one_line(body))]
