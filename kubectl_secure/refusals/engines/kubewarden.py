"""Kubewarden: one webhook a policy."""

import re

from kubectl_secure.refusals.engines.wire import flat, webhook
from kubectl_secure.refusals.violation import Violation

_SUFFIX = ".kubewarden.admission"


def parse(text: str) -> list[Violation]:
    name, body = webhook(text)
    if not name.endswith(_SUFFIX):
        return []
    return [Violation("kubewarden", re.sub("^(clusterwide|namespaced)-", "", name.removesuffix(_SUFFIX)), flat(body))]
