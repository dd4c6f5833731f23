"""The requirements that a CEL expression spells out: which fields it compares with which constants.

The expression is never evaluated against a pod. Only arithmetic on constants is worked out, as in `20 * 60`.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.refusals.cel_syntax import Call, Constant, Name, Node, NotCel, parse_cel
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

_MAX_STEPS = 5000
_MAX_TERMS = 32
_ARITHMETIC: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_LARGEST_NUMBER = Decimal(2**63)
# These stand for their receiver or first argument, in another type or with a fallback.
_CONVERSIONS = (
    *("orValue", "value", "string", "int", "uint", "double", "dyn", "asInteger", "asApproximateFloat", "sign"),
    *("lowerAscii", "upperAscii", "trim", "filter"),
)
_METHOD_RELATIONS = {
    "isLessThan": Relation.BELOW,
    "isGreaterThan": Relation.ABOVE,
    "startsWith": Relation.STARTS_WITH,
    "endsWith": Relation.ENDS_WITH,
    "matches": Relation.MATCHES,
    "contains": Relation.STARTS_WITH,
}
_SECONDS = {"h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class _Field:
    """A field of the object, times a constant."""

    names: tuple[str, ...]
    factor: Decimal = Decimal(1)

    @property
    def path(self) -> str:
        return relative_to_pod(pointer_to(*self.names))


@dataclass(frozen=True)
class _Data:
    """A constant. Those of a policy's parameters may be lists or maps."""

    value: object


# What an expression stands for. A list stands for each of its items.
_Terms = list[_Field | _Data]
_Scope = Mapping[str, _Terms]


@dataclass(frozen=True)
class CelReading:
    alternatives: Alternatives
    # False if a part could not be read, so that the expression may ask for more than this.
    complete: bool


def read_cel(expression: str, variables: Mapping[str, str] | None = None, parameters: object = None) -> CelReading:
    """`variables` and `parameters` are the policy's own, where it can be read."""
    reader = _Reader(variables or {})
    scope: _Scope = {"object": [_Field(())], "params": [] if parameters is None else [_Data(parameters)]}
    try:
        alternatives = reader.requirements(parse_cel(expression), scope, True)
    except (NotCel, RecursionError):
        return CelReading(NO_REQUIREMENTS, complete=False)
    return CelReading(alternatives, reader.complete)


class _Reader:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._steps = 0
        self.complete = True

    def requirements(self, node: Node, scope: _Scope, holds: bool) -> Alternatives:
        """What makes the expression true, or with `holds` false, what makes it false."""
        node = self._expand_variable(node)
        if isinstance(node, Constant):
            return NO_REQUIREMENTS
        if not isinstance(node, Call) or not node.arguments:
            return self._unreadable(node, scope)
        function, (first, *rest) = node.function, node.arguments
        if function == "!":
            return self.requirements(first, scope, not holds)
        if function in ("&&", "||"):
            combine = all_of if (function == "&&") == holds else any_of
            return combine([self.requirements(side, scope, holds) for side in node.arguments])
        if function == "?:":
            branches = zip((True, False), rest, strict=True)
            return any_of(
                all_of([self.requirements(first, scope, taken), self.requirements(branch, scope, holds)])
                for taken, branch in branches
            )
        if function in ("all", "exists", "exists_one") and len(rest) == 2 and isinstance(rest[0], Name):
            return self._for_items(first, rest[0].name, rest[1], scope, holds, every=(function == "all") == holds)
        if function in ("has", "hasValue"):
            return self._about(first, scope, Relation.PRESENT if holds else Relation.ABSENT)
        if function == "in":
            return self._membership(first, rest[0], scope, holds)
        relation = COMPARISONS.get(function) or _METHOD_RELATIONS.get(function)
        if relation and len(rest) == 1:
            return self._comparison(first, relation if holds else relation.opposite, rest[0], scope)
        return self._about(node, scope, Relation.EQUAL, holds)

    def _for_items(self, items: Node, name: str, test: Node, scope: _Scope, holds: bool, every: bool) -> Alternatives:
        terms = self._terms(items, scope)
        if terms and all(isinstance(term, _Data) for term in terms):
            combine = all_of if every else any_of
            return combine([self.requirements(test, {**scope, name: [term]}, holds) for term in terms])
        # The items may be those of a variable that we cannot see. The names of their fields still say enough.
        parts = [self.requirements(test, {**scope, name: terms[:1] or [_Field(("spec", "containers"))]}, holds)]
        if not every and terms:
            parts.append(self._about(items, scope, Relation.PRESENT))
        # What is left of `list.filter(x, condition).all(x, false)`.
        if isinstance(items, Call) and items.function == "filter" and parts[0] == NO_REQUIREMENTS:
            self.complete = False
        return all_of(parts)

    def _membership(self, item: Node, collection: Node, scope: _Scope, holds: bool) -> Alternatives:
        fields = _fields(self._terms(collection, scope))
        keys = _constants(self._terms(item, scope))
        if not fields or not keys:
            return self._comparison(item, Relation.EQUAL if holds else Relation.NOT_EQUAL, collection, scope)
        field, key = fields[0], keys[0]
        if isinstance(key, str) and field.names[-1:] not in (("drop",), ("add",)):
            presence = Relation.PRESENT if holds else Relation.ABSENT
            return only(Requirement(_Field((*field.names, key)).path, presence))
        return only(Requirement(field.path, Relation.EQUAL if holds else Relation.NOT_EQUAL, key))

    def _comparison(self, left: Node, relation: Relation, right: Node, scope: _Scope) -> Alternatives:
        left, right = self._expand_variable(left), self._expand_variable(right)
        if isinstance(left, Constant) and not isinstance(right, Constant):
            return self._comparison(right, relation.mirrored, left, scope)
        values = _constants(self._terms(right, scope))
        if isinstance(left, Call) and left.function == "compareTo" and len(left.arguments) == 2:
            return self._comparison(left.arguments[0], _compared_with_sign(relation, values), left.arguments[1], scope)
        if isinstance(left, Call) and left.function == "size" and left.arguments and values:
            return self._size(left.arguments[0], relation, values[0], scope)
        if values in ([True], [False]) and isinstance(values[0], bool):
            return self.requirements(left, scope, values[0] == (relation is Relation.EQUAL))

        fields, other_fields = _fields(self._terms(left, scope)), _fields(self._terms(right, scope))
        if fields and other_fields:
            return _between_fields(fields[0], relation, other_fields[0])
        if other_fields:
            return self._comparison(right, relation.mirrored, left, scope)
        if not fields or not values:
            return self._unreadable(left, scope)
        return only(*(_compared(field, relation, value) for field in fields for value in values))

    def _size(self, node: Node, relation: Relation, size: Value, scope: _Scope) -> Alternatives:
        if not isinstance(size, Decimal):
            return self._unreadable(node, scope)
        largest = {Relation.AT_MOST: size, Relation.EQUAL: size, Relation.BELOW: size - 1}.get(relation)
        node = self._expand_variable(node)
        if isinstance(node, Call) and node.function == "filter" and len(node.arguments) == 3:
            return self.requirements(Call("exists", node.arguments), scope, largest != 0)
        if largest is None:
            return self._about(node, scope, Relation.PRESENT)
        if largest == 0:
            return self._about(node, scope, Relation.ABSENT)
        return self._about(node, scope, Relation.MAX_LENGTH, largest)

    def _about(self, node: Node, scope: _Scope, relation: Relation, value: Value = None) -> Alternatives:
        fields = _fields(self._terms(node, scope))
        if not fields:
            return self._unreadable(node, scope)
        return only(*(Requirement(field.path, relation, value) for field in fields))

    def _unreadable(self, node: Node, scope: _Scope) -> Alternatives:
        """Only the fields that it names."""
        self.complete = False
        fields = _fields(self._terms(node, scope))
        if fields:
            return only(*(Requirement(field.path) for field in fields))
        arguments = node.arguments if isinstance(node, Call) else ()
        return all_of(self._unreadable(argument, scope) for argument in arguments)

    def _expand_variable(self, node: Node) -> Node:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise NotCel
        if isinstance(node, Call) and node.function == "." and node.arguments[0] == Name("variables"):
            name = node.arguments[1]
            if isinstance(name, Constant) and str(name.value) in self._variables:
                return self._expand_variable(parse_cel(self._variables[str(name.value)]))
        return node

    def _terms(self, node: Node, scope: _Scope) -> _Terms:
        return list(self._all_terms(self._expand_variable(node), scope))[:_MAX_TERMS]

    def _all_terms(self, node: Node, scope: _Scope) -> _Terms:
        if isinstance(node, Constant):
            return [_Data(node.value)]
        if isinstance(node, Name):
            return scope.get(node.name, [])
        function, arguments = node.function, node.arguments
        if function in ("[]", "?:"):
            items = arguments[1:] if function == "?:" else arguments
            terms = [term for item in items for term in self._terms(item, scope)]
            # In `has(x) ? x : 0`, the constant is only a fallback.
            return [*_fields(terms)] or terms
        if not arguments:
            return []
        first = self._terms(arguments[0], scope)
        if function in _CONVERSIONS:
            return first
        if function in ("quantity", "duration"):
            parse = parse_quantity if function == "quantity" else _parse_duration
            return [_Data(parse(term.value)) if isinstance(term, _Data) else term for term in first]
        if function == "map" and len(arguments) == 3 and isinstance(arguments[1], Name):
            return self._terms(arguments[2], {**scope, arguments[1].name: first})
        if len(arguments) != 2:
            return []
        second = self._terms(arguments[1], scope)
        if function == ".":
            return [part for term in first for key in _constants(second) for part in _select(term, key)]
        return _calculate(function, first, second) if function in _ARITHMETIC else []


def _fields(terms: _Terms) -> list[_Field]:
    return [term for term in terms if isinstance(term, _Field)]


def _constants(terms: _Terms) -> list[Value]:
    values: list[Value] = []
    for term in terms:
        value = term.value if isinstance(term, _Data) else []
        if isinstance(value, Decimal | str | bool | None):
            values.append(value)
        elif isinstance(value, int | float):
            values.append(Decimal(str(value)))
    return values


def _select(term: _Field | _Data, key: Value) -> _Terms:
    if isinstance(term, _Field):
        return [replace(term, names=(*term.names, key)) if isinstance(key, str) else term]
    if isinstance(term.value, dict) and key in term.value:
        found = term.value[key]
        return [_Data(item) for item in (found if isinstance(found, list) else [found])]
    return []


def _calculate(function: str, left: _Terms, right: _Terms) -> _Terms:
    numbers = [value for value in _constants(left + right) if isinstance(value, Decimal)]
    fields = _fields(left + right)
    if any(abs(number) > _LARGEST_NUMBER for number in numbers) or (function == "/" and 0 in numbers):
        return []
    if len(left) == len(right) == 1 and len(numbers) == 2:
        return [_Data(_ARITHMETIC[function](*numbers))]
    if function == "*" and len(numbers) == 1:
        return [replace(field, factor=field.factor * numbers[0]) for field in fields]
    # Lists that are joined, as in `containers + initContainers`.
    return [*fields] if function == "+" else []


def _parse_duration(text: object) -> Decimal:
    parts = re.findall(r"(\d{1,9})([hms])", str(text))
    return Decimal(sum(int(number) * _SECONDS[unit] for number, unit in parts))


def _compared_with_sign(relation: Relation, values: list[Value]) -> Relation:
    """`a.compareTo(b)` is -1, 0 or 1. Gives the relation of a to b when that is compared with a constant."""
    sign = values[0] if values else None
    if sign == 1:
        return {Relation.EQUAL: Relation.ABOVE, Relation.AT_LEAST: Relation.ABOVE}.get(relation, Relation.AT_MOST)
    if sign == -1:
        return {Relation.EQUAL: Relation.BELOW, Relation.AT_MOST: Relation.BELOW}.get(relation, Relation.AT_LEAST)
    return relation


def _compared(field: _Field, relation: Relation, value: Value) -> Requirement:
    if value in (None, "") and relation in (Relation.EQUAL, Relation.NOT_EQUAL):
        return Requirement(field.path, Relation.ABSENT if relation is Relation.EQUAL else Relation.PRESENT)
    if isinstance(value, Decimal) and field.factor:
        value /= field.factor
    return Requirement(field.path, relation, value)


def _between_fields(left: _Field, relation: Relation, right: _Field) -> Alternatives:
    if "requests" in left.names and "limits" in right.names:
        return _between_fields(right, relation.mirrored, left)
    is_ceiling = relation in (Relation.EQUAL, Relation.AT_MOST, Relation.BELOW)
    if "limits" in left.names and "requests" in right.names and is_ceiling and left.factor:
        return only(Requirement(left.path, Relation.MAX_RATIO, right.factor / left.factor))
    return only(Requirement(left.path, Relation.PRESENT), Requirement(right.path, Relation.PRESENT))
