"""Read one refusal or warning, whichever engine wrote it."""

from collections.abc import Sequence
from dataclasses import replace

from kubectl_secure.refusals.engines import (
    gatekeeper,
    kubewarden,
    kyverno,
    limitrange,
    psa,
    psp,
    quota,
    rbac,
    scc,
    vap,
    warden,
    webhook,
)
from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.violation import Violation

# The first to recognise the text wins. A policy's author may quote a built-in refusal, so the engines that pass on an
# author's message come first. Pod Security is also shipped as a webhook, so it comes before the unknown webhook.
_PARSERS = (
    webhook.parse_outage,
    vap.parse,
    kubewarden.parse,
    warden.parse,
    kyverno.parse,
    gatekeeper.parse,
    psa.parse,
    psp.parse,
    scc.parse,
    webhook.parse,
    quota.parse,
    limitrange.parse,
    rbac.parse,
)


def parse_refusal(text: str, causes: Sequence[str] = ()) -> list[Violation]:
    """`causes` are the messages in the Status's details, where Kubewarden and other webhooks may give their reasons."""
    for parse in _PARSERS:
        violations = parse(text)
        if len(violations) == 1 and violations[0].engine in ("kubewarden", "webhook"):
            return [_with_causes(violations[0], causes)]
        if violations:
            return list(dict.fromkeys(violations))
    return []


def _with_causes(violation: Violation, causes: Sequence[str]) -> Violation:
    messages = [violation.message]
    messages += [cause for cause in map(one_line, causes) if cause not in violation.message]
    return replace(violation, message="; ".join(messages))
