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
from kubectl_secure.refusals.engines.wire import flat
from kubectl_secure.refusals.violation import Violation

# The first to recognise the text wins. Those that relay an author's words come before those whose words they may
# quote. Pod Security is also shipped as a webhook.
_PARSERS = (
    *(webhook.parse_outage, vap.parse, kubewarden.parse, warden.parse, kyverno.parse, gatekeeper.parse),
    *(psa.parse, psp.parse, scc.parse, webhook.parse, quota.parse, limitrange.parse, rbac.parse),
)


def parse_refusal(text: str, causes: Sequence[str] = ()) -> list[Violation]:
    """A webhook's useful words may be only in the Status's causes, where Kubewarden puts them."""
    violations = next((found for parse in _PARSERS if (found := parse(text))), [])
    if len(violations) == 1 and violations[0].engine in ("kubewarden", "webhook"):
        unsaid = [flat(cause) for cause in causes if flat(cause) not in violations[0].message]
        return [replace(violations[0], message="; ".join([violations[0].message, *unsaid]))]
    return list(dict.fromkeys(violations))
