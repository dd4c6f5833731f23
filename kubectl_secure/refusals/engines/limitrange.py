"""LimitRange. Its refusals name neither the LimitRange nor the container."""

import re

from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.requirement import Relation, Requirement, only, pointer_to
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.refusals.vocabulary import CONTAINER

_NUMBER = r"\d+(?:\.\d+)?[a-zA-Z]{0,2}"
_MIN_OR_MAX = re.compile(
    r"(?P<bound>[Mm]aximum|[Mm]inimum) (?P<resource>[\w./-]{1,60}) "
    rf"usage per (?P<scope>Container|Pod) is (?P<value>{_NUMBER})"
    rf"(?:, but (?P<given>limit|request) is (?P<observed>{_NUMBER})|\. No (?P<missing>limit|request) is specified)"
)
_RATIO = re.compile(
    r"(?<![\w./-])(?P<resource>[\w./-]{1,60}) max limit to request ratio "
    rf"per (?:Container|Pod) is (?P<value>{_NUMBER}), but [^,\]]{{0,80}}"
)


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    violations = [_violation(match, _min_or_max(match)) for match in _MIN_OR_MAX.finditer(text)]
    for match in _RATIO.finditer(text):
        ratio = Requirement(_path("limits", match["resource"]), Relation.MAX_RATIO, parse_quantity(match["value"]))
        violations.append(_violation(match, ratio, Requirement(_path("requests", match["resource"]), Relation.PRESENT)))
    return violations


def _violation(match: re.Match[str], *requirements: Requirement) -> Violation:
    return Violation("limitrange", "", match[0], only(*requirements), complete=True, is_formal=True)


def _min_or_max(match: re.Match[str]) -> Requirement:
    return Requirement(
        _path(f"{match['given'] or match['missing']}s", match["resource"]),
        Relation.AT_MOST if match["bound"].lower() == "maximum" else Relation.AT_LEAST,
        parse_quantity(match["value"]),
        observed=parse_quantity(match["observed"]) if match["scope"] == "Pod" else None,
    )


def _path(section: str, resource: str) -> str:
    """`section` is `limits` or `requests`."""
    return CONTAINER + pointer_to("resources", section, resource)
