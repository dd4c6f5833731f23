"""LimitRange. Its refusals name neither the LimitRange nor the container."""

import re

from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.violation import Bound, Violation

_NUMBER = r"\d+(?:\.\d+)?[a-zA-Z]{0,2}"
_MIN_OR_MAX = re.compile(
    r"(?P<bound>[Mm]aximum|[Mm]inimum) (?P<resource>[\w./-]{1,60}) "
    rf"usage per (?P<scope>Container|Pod) is (?P<value>{_NUMBER})"
    rf"(?:, but (?P<given>limit|request) is (?P<observed>{_NUMBER})|\. No (?P<missing>limit|request) is specified)"
)
_RATIO = re.compile(
    r"(?<![\w./-])(?P<resource>[\w./-]{1,60}) max limit to request ratio "
    rf"per (?:Container|Pod) is {_NUMBER}, but [^,\]]{{0,80}}"
)


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    violations = [_min_or_max_violation(match) for match in _MIN_OR_MAX.finditer(text)]
    for match in _RATIO.finditer(text):
        paths = (_path("limits", match["resource"]), _path("requests", match["resource"]))
        violations.append(Violation("limitrange", "", match[0], paths))
    return violations


def _min_or_max_violation(match: re.Match[str]) -> Violation:
    section = f"{match['given'] or match['missing']}s"
    paths = (_path(section, match["resource"]),)
    value = parse_quantity(match["value"])
    if not value:
        return Violation("limitrange", "", match[0], paths)
    bound = Bound(
        field=f"{section}.{match['resource']}",
        value=value,
        is_maximum=match["bound"].lower() == "maximum",
        observed=parse_quantity(match["observed"]) if match["scope"] == "Pod" else None,
    )
    return Violation("limitrange", "", match[0], paths, (bound,))


def _path(section: str, resource: str) -> str:
    """`section` is `limits` or `requests`."""
    return f"/spec/containers/0/resources/{section}/{resource.replace('/', '~1')}"
