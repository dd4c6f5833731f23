"""The requirements in a Kyverno pattern or condition. They are read as written, and never evaluated against a pod."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.refusals.engines.syntax import relative_to_pod
from kubectl_secure.refusals.requirement import (
    COMPARISONS,
    NO_REQUIREMENTS,
    Alternatives,
    Relation,
    Requirement,
    Value,
    all_of,
    any_of,
    only,
    pointer_to,
)
from kubectl_secure.refusals.vocabulary import CONTAINER

_MAX_DEPTH = 20
_ANCHOR = re.compile(r"([=X^<+]?)\((.*)\)")
_RANGE = re.compile(r"(\d[\w.]*)-(\d[\w.]*)")
_OPERATOR = re.compile(r"(>=|<=|>|<|!)?\s*(.*)", re.DOTALL)
_JMESPATH = re.compile(r'(?:request\.object|element\d?)((?:\.(?:[\w-]+|"[^"]+")|\[[^\[\]]*\]|\.\[[^\[\]]*\])+)')
_JMESPATH_NAME = re.compile(r'\[[^\[\]]*\]|"([^"]+)"|([\w-]+)')
# What a condition's operator says of its key.
_OPERATORS = {
    "equals": Relation.EQUAL,
    "notequals": Relation.NOT_EQUAL,
    "anyin": Relation.EQUAL,
    "allin": Relation.EQUAL,
    "in": Relation.EQUAL,
    "anynotin": Relation.NOT_EQUAL,
    "allnotin": Relation.NOT_EQUAL,
    "notin": Relation.NOT_EQUAL,
    "greaterthan": Relation.ABOVE,
    "greaterthanorequals": Relation.AT_LEAST,
    "lessthan": Relation.BELOW,
    "lessthanorequals": Relation.AT_MOST,
}
_VOLUME_FIELDS = ("hostPath", "emptyDir", "persistentVolumeClaim", "nfs", "csi", "secret", "configMap", "projected")
_PORT_FIELDS = ("hostPort", "containerPort", "hostIP")


def element_path(path: str) -> str:
    """Under `foreach`, a path starts at the element. Its first name tells what kind of element that is."""
    first = path.split("/")[1]
    if first in _VOLUME_FIELDS:
        return f"/spec/volumes/*{path}"
    if first in _PORT_FIELDS:
        return f"{CONTAINER}/ports/*{path}"
    return CONTAINER + path


def pattern_requirements(pattern: object, path: str = "") -> Alternatives:
    if path.count("/") > _MAX_DEPTH:
        return NO_REQUIREMENTS
    if isinstance(pattern, list):
        return all_of(pattern_requirements(item, f"{path}/0") for item in pattern)
    if not isinstance(pattern, dict):
        return pattern_value(_in_pod(path), pattern) if path else NO_REQUIREMENTS
    parts = []
    for key, value in pattern.items():
        anchored = _ANCHOR.fullmatch(key)
        anchor, name = anchored.groups() if anchored else ("^", key)
        inner = path + pointer_to(name)
        if anchor == "X":
            parts.append(only(Requirement(_in_pod(inner), Relation.ABSENT)))
        elif anchor == "=" and not isinstance(value, dict | list):
            parts.append(_if_present(pattern_requirements(value, inner)))
        # The other two anchors are conditions, and require nothing.
        elif anchor in ("^", "="):
            parts.append(pattern_requirements(value, inner))
    return all_of(parts)


def pattern_value(path: str, pattern: object) -> Alternatives:
    """For a leaf such as `?*`, `<=64Mi`, `100-200` or `>=1 & <=9 | 50`."""
    if not isinstance(pattern, str):
        return only(Requirement(path, Relation.ABSENT if pattern is None else Relation.EQUAL, _value(pattern)))
    if "{{" in pattern:
        is_its_request = "/limits/" in path and "requests" in pattern
        return only(Requirement(path, Relation.MAX_RATIO, Decimal(1)) if is_its_request else Requirement(path))
    choices = (all_of(_operand(path, part.strip()) for part in choice.split("&")) for choice in pattern.split("|"))
    return any_of(choices)


def denied_conditions(conditions: object) -> Alternatives:
    """What makes a `deny` rule's conditions false. A plain list is the older spelling of `all`."""
    groups: dict[str, Any] = conditions if isinstance(conditions, dict) else {"all": conditions}
    each_of_any = [_falsify(condition) for condition in groups.get("any") or []]
    one_of_all = [_falsify(condition) for condition in groups.get("all") or []]
    return any_of([all_of(each_of_any), *one_of_all])


def _in_pod(path: str) -> str:
    return relative_to_pod(path) if path.startswith(("/spec", "/metadata")) else element_path(path)


def _if_present(alternatives: Alternatives) -> Alternatives:
    return tuple(tuple(replace(each, if_present=True) for each in alternative) for alternative in alternatives)


def _operand(path: str, text: str) -> Alternatives:
    if text in ("*", "?*"):
        return only(Requirement(path, Relation.PRESENT))
    bounds = _RANGE.fullmatch(text)
    if bounds:
        low, high = map(_value, bounds.groups())
        return only(Requirement(path, Relation.AT_LEAST, low), Requirement(path, Relation.AT_MOST, high))
    parts = _OPERATOR.fullmatch(text)
    assert parts
    symbol, operand = parts.groups()
    if symbol:
        return only(Requirement(path, COMPARISONS.get(symbol, Relation.NOT_EQUAL), _value(operand)))
    prefix, *rest = re.split(r"[*?]+", operand)
    if not rest:
        return only(Requirement(path, Relation.EQUAL, _value(operand)))
    ends = ((Relation.STARTS_WITH, prefix), (Relation.ENDS_WITH, rest[-1]))
    return only(Requirement(path, Relation.PRESENT), *(Requirement(path, end, part) for end, part in ends if part))


def _value(scalar: object) -> Value:
    if scalar is None or isinstance(scalar, bool):
        return scalar
    if scalar in ("true", "false"):
        return scalar == "true"
    amount = parse_quantity(scalar)
    return str(scalar) if amount is None else amount


def _falsify(condition: object) -> Alternatives:
    if not isinstance(condition, dict):
        return NO_REQUIREMENTS
    key, value = condition.get("key"), condition.get("value")
    relation = _OPERATORS.get(str(condition.get("operator")).lower(), Relation.NAMED).opposite
    if not _paths_in(key):
        key, value, relation = value, key, relation.mirrored
    paths = _paths_in(key)
    constants = [each for each in (value if isinstance(value, list) else [value]) if "{{" not in str(each)]
    # With a function such as length(), the constant is not the field's own value.
    if len(constants) == 0 or re.search(r"\b(?!to_)\w+\(", str(key)):
        return only(*(Requirement(path) for path in paths + _paths_in(value)))
    if relation is Relation.EQUAL:
        return all_of(any_of(pattern_value(path, each) for each in constants) for path in paths)
    if relation is Relation.NOT_EQUAL and constants == [""]:
        return only(*(Requirement(path, Relation.PRESENT) for path in paths))
    return only(*(Requirement(path, relation, _value(each)) for path in paths for each in constants))


def _paths_in(expression: object) -> list[str]:
    paths = []
    for match in _JMESPATH.finditer(str(expression)):
        names = [quoted or bare for quoted, bare in _JMESPATH_NAME.findall(match[1]) if quoted or bare]
        if names:
            paths.append(_in_pod(pointer_to(*names)))
    return paths
