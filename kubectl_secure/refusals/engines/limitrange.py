"""LimitRange. It names neither itself nor the container."""

import re

from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.refusals.engines.wire import flat
from kubectl_secure.refusals.violation import Bound, Violation

_NUMBER = r"\d+(?:\.\d+)?[a-zA-Z]{0,2}"
_BOUND = re.compile(
    rf"([Mm]aximum|[Mm]inimum) ([\w./-]{{1,60}}) usage per (Container|Pod) is ({_NUMBER})"
    rf"(?:, but (limit|request) is ({_NUMBER})|\. No (limit|request) is specified)"
)
_RATIO = re.compile(
    rf"(?<![\w./-])([\w./-]{{1,60}}) max limit to request ratio per (?:Container|Pod) is {_NUMBER}, but [^,\]]{{0,80}}"
)


def parse(text: str) -> list[Violation]:
    text = flat(text)
    violations = []
    for match in _BOUND.finditer(text):
        side, value = f"{match[5] or match[7]}s", parse_quantity(match[4])
        observed = parse_quantity(match[6]) if match[3] == "Pod" else None
        bounds = (Bound(f"{side}.{match[2]}", value, match[1].lower() == "maximum", observed),) if value else ()
        violations.append(Violation("limitrange", "", match[0], (_path(side, match[2]),), bounds))
    for match in _RATIO.finditer(text):
        violations.append(
            Violation("limitrange", "", match[0], (_path("limits", match[1]), _path("requests", match[1])))
        )
    return violations


def _path(side: str, resource: str) -> str:
    return f"/spec/containers/0/resources/{side}/{resource.replace('/', '~1')}"
