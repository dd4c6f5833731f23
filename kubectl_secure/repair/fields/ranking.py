"""Order the whole numbers to try for a field. What a rule says puts some first, and rules none out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.requirement import Certainty, Relation, Requirement
from kubectl_secure.repair.fields.field import Basis, Candidate, Question

_MAX_FROM_TEXT = 4


def bounds(requirements: Iterable[Requirement], step: Decimal = Decimal(1)) -> tuple[Decimal, Decimal]:
    """The lowest and highest value allowed. `step` is the smallest difference that counts."""
    low, high = Decimal(0), Decimal("Infinity")
    for each in requirements:
        if not isinstance(each.value, Decimal):
            continue
        if each.relation in (Relation.AT_LEAST, Relation.ABOVE):
            low = max(low, each.value + step * (each.relation is Relation.ABOVE))
        if each.relation in (Relation.AT_MOST, Relation.BELOW):
            high = min(high, each.value - step * (each.relation is Relation.BELOW))
    return low, high


def values_with(relation: Relation, requirements: Iterable[Requirement]) -> list[Decimal]:
    return [each.value for each in requirements if each.relation is relation and isinstance(each.value, Decimal)]


def most_certain(requirements: Sequence[Requirement]) -> list[Requirement]:
    """Of those that give a value."""
    valued = [each for each in requirements if each.value is not None]
    best = max((each.certainty for each in valued), default=Certainty.STATED)
    return [each for each in valued if each.certainty is best]


def meets(value: int, requirements: Sequence[Requirement]) -> bool:
    low, high = bounds(requirements)
    choices = values_with(Relation.EQUAL, requirements)
    is_allowed = value not in values_with(Relation.NOT_EQUAL, requirements)
    return low <= value <= high and is_allowed and (not choices or value in choices)


def from_requirements(question: Question, default: int, allowed: range, *, largest_first: bool) -> Iterator[Candidate]:
    """The default if the rules allow it, then the values and bounds that they give."""
    own = most_certain(question.own)
    is_stated = all(each.certainty is Certainty.STATED for each in own)
    if not is_stated and meets(default, question.others):
        # The server admits a number that was meant for something else as readily as a good one.
        yield Candidate(default, Basis.DEFAULT)
    given = _with_neighbours(own, allowed)
    # A bound may lie outside what is allowed, as a floor of 0 does for an ID.
    edges = [] if values_with(Relation.EQUAL, own) else _edges([*own, *question.others], allowed)
    edges.sort(reverse=largest_first)
    exact = [int(value) for value in values_with(Relation.EQUAL, own) if int(value) in allowed]
    exact.sort(key=lambda value: -value if largest_first else 0)
    fitting = [value for value in dict.fromkeys([default, *exact, *edges]) if meets(value, own)]
    fitting.sort(key=lambda value: not meets(value, question.others))
    for value in fitting[:_MAX_FROM_TEXT]:
        stated_basis = Basis.STATED if is_stated else Basis.GUESS
        yield Candidate(value, Basis.DEFAULT if value == default else stated_basis)
    if question.has_exact_value:
        return
    # "Must not be below N" reads much like "must be below N", and the words may be in any language.
    rest = [value for value in given + _with_neighbours(question.own, allowed) if value not in fitting]
    for value in list(dict.fromkeys(rest))[:_MAX_FROM_TEXT]:
        yield Candidate(value)


def from_text(question: Question, unit: Unit, *, incidental: bool = False) -> list[int]:
    """The whole numbers of this unit that the refusal and its policy hold."""
    numbers = [each for each in question.refusal.numbers if each.unit is unit and each.incidental == incidental]
    whole = [int(number.value) for number in numbers if number.value % 1 == 0]
    return list(dict.fromkeys(whole))[:_MAX_FROM_TEXT]


def _edges(requirements: Sequence[Requirement], allowed: range) -> list[int]:
    low, high = bounds(requirements)
    has_floor = bool(values_with(Relation.AT_LEAST, requirements) or values_with(Relation.ABOVE, requirements))
    edges = [max(math.ceil(low), allowed.start)] if has_floor else []
    if high.is_finite():
        edges.append(math.floor(high))
    return [edge for edge in edges if edge in allowed]


def _with_neighbours(requirements: Sequence[Requirement], allowed: range) -> list[int]:
    values = [int(each.value) for each in requirements if isinstance(each.value, Decimal)]
    return [value + offset for offset in (0, 1, -1) for value in values if value + offset in allowed]
