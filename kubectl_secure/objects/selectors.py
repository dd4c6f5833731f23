"""Label selectors, and an index that finds those which match without trying them all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes

T = TypeVar("T")
Labels = Mapping[str, str]
NAME_LABEL = "kubernetes.io/metadata.name"
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


class Term(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Labels) -> bool:
        if self.values:
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")

    def __str__(self) -> str:
        if not self.values:
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.operator == 'In' else '!='}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@dataclass(frozen=True, slots=True)
class Selector:
    terms: tuple[Term, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return all(term.holds(labels) for term in self.terms)

    def unmet(self, labels: Labels) -> list[Term]:
        return [term for term in self.terms if not term.holds(labels)]


def parse_selector(value: Any, what: str) -> Selector:
    selector = shapes.mapping(value, what, ("matchLabels", "matchExpressions"))
    exact = shapes.labels(selector.get("matchLabels"), f"{what}.matchLabels")
    terms = [Term(key, "In", (each,)) for key, each in exact.items()]
    for item in shapes.sequence(selector.get("matchExpressions"), f"{what}.matchExpressions"):
        operator = shapes.mapping(item, f"an expression of {what}").get("operator")
        if operator not in _OPERATORS:
            raise InputError(f"an operator of {what} must be one of {', '.join(_OPERATORS)}")
        values = tuple(shapes.text(each, "a value") for each in shapes.sequence(item.get("values"), "values"))
        if bool(values) != (operator in ("In", "NotIn")):
            raise InputError(f"in {what}, {operator} {'takes no' if values else 'needs'} values")
        terms.append(Term(shapes.text(item.get("key"), "a key"), operator, values))
    return Selector(tuple(terms))


class Index(Generic[T]):
    """Each item is filed under one label that its selector requires."""

    def __init__(self, items: Iterable[tuple[Selector, T]]) -> None:
        self._items = list(items)
        self._filed: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        self._anywhere: list[int] = []
        for position, (selector, _) in enumerate(self._items):
            choices: list[list[tuple[str, str | None]]] = [
                [(term.key, value) for value in term.values] or [(term.key, None)]
                for term in selector.terms
                if term.operator in ("In", "Exists")
            ]
            if not choices:
                self._anywhere.append(position)
                continue
            # The emptiest shelf, since a label that every selector shares narrows nothing.
            for label in min(choices, key=lambda shelves: sum(len(self._filed[shelf]) for shelf in shelves)):
                self._filed[label].append(position)

    def matching(self, labels: Labels) -> list[T]:
        positions = set(self._anywhere)
        for key, value in labels.items():
            positions.update(self._filed.get((key, value), ()), self._filed.get((key, None), ()))
        candidates = (self._items[position] for position in sorted(positions))
        return [item for selector, item in candidates if selector.matches(labels)]
