"""Label selectors, and an index that finds those which match without trying them all.

A pod that does not exist yet may have generated labels, such as `pod-template-hash`. Their keys are known, and of each
value only a prefix, which may be empty. A selector that depends on the rest of such a value evaluates to None.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes

T = TypeVar("T")
Labels = Mapping[str, str]
Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

# The API server gives every namespace this label, with its name as the value.
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
_OPERATORS = get_args(Operator)


class Requirement(NamedTuple):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        if self.operator == "In":
            return labels.get(self.key) in self.values
        if self.operator == "NotIn":
            return labels.get(self.key) not in self.values
        if self.operator == "Exists":
            return self.key in labels
        return self.key not in labels

    def evaluate(self, labels: Labels, generated: Labels) -> bool | None:
        if self.key not in generated:
            return self.matches(labels)
        prefix = generated[self.key]
        if any(value.startswith(prefix) and value != prefix for value in self.values):
            return None
        # The label exists, and has none of the listed values.
        return self.operator in ("Exists", "NotIn")

    def __str__(self) -> str:
        if self.operator == "Exists":
            return self.key
        if self.operator == "DoesNotExist":
            return f"!{self.key}"
        if len(self.values) == 1:
            sign = "=" if self.operator == "In" else "!="
            return f"{self.key}{sign}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def evaluate(self, labels: Labels, generated: Labels) -> bool | None:
        result: bool | None = True
        for requirement in self.requirements:
            is_met = requirement.evaluate(labels, generated)
            if is_met is False:
                return False
            if is_met is None:
                result = None
        return result


def parse_selector(value: Any, what: str) -> Selector:
    selector = shapes.mapping(value, what, ("matchLabels", "matchExpressions"))
    match_labels = shapes.labels(selector.get("matchLabels"), f"{what}.matchLabels")
    requirements = [Requirement(key, "In", (wanted,)) for key, wanted in match_labels.items()]
    for expression in shapes.sequence(selector.get("matchExpressions"), f"{what}.matchExpressions"):
        requirements.append(_parse_expression(expression, what))
    return Selector(tuple(requirements))


def _parse_expression(value: Any, what: str) -> Requirement:
    expression = shapes.mapping(value, f"an expression of {what}")
    if expression.get("operator") not in _OPERATORS:
        raise InputError(f"an operator of {what} must be one of {', '.join(_OPERATORS)}")
    operator: Operator = expression["operator"]
    listed = shapes.sequence(expression.get("values"), "values")
    values = tuple(shapes.text(each, "a value") for each in listed)
    takes_values = operator in ("In", "NotIn")
    if takes_values and not values:
        raise InputError(f"in {what}, {operator} needs values")
    if values and not takes_values:
        raise InputError(f"in {what}, {operator} takes no values")
    return Requirement(shapes.text(expression.get("key"), "a key"), operator, values)


class SelectorIndex(Generic[T]):
    """Each item is indexed by one In or Exists requirement of its selector."""

    def __init__(self, items: Iterable[tuple[Selector, T]]) -> None:
        self._items = list(items)
        # Positions in _items, by label key and then by value. The value None stands for Exists.
        self._by_label: dict[str, dict[str | None, list[int]]] = defaultdict(dict)
        self._unindexed: list[int] = []
        for position, (selector, _) in enumerate(self._items):
            self._add(position, selector)

    def _add(self, position: int, selector: Selector) -> None:
        usable = [each for each in selector.requirements if each.operator in ("In", "Exists")]
        if not usable:
            self._unindexed.append(position)
            return
        # The least used one is chosen, since a label that every selector requires would exclude none of them.
        requirement = min(usable, key=self._count_indexed)
        for value in requirement.values or (None,):
            self._by_label[requirement.key].setdefault(value, []).append(position)

    def _count_indexed(self, requirement: Requirement) -> int:
        by_value = self._by_label[requirement.key]
        return sum(len(by_value.get(value, ())) for value in requirement.values or (None,))

    def possible_matches(self, labels: Labels, generated: Labels) -> list[T]:
        """The items whose selector evaluates to True or None, in their original order."""
        positions = set(self._unindexed)
        for key, value in labels.items():
            by_value = self._by_label.get(key)
            if by_value:
                positions.update(by_value.get(value, ()), by_value.get(None, ()))
        for key in generated:
            positions.update(*self._by_label.get(key, {}).values())
        candidates = (self._items[position] for position in sorted(positions))
        return [item for selector, item in candidates if selector.evaluate(labels, generated) is not False]
