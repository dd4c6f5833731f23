"""What a rule asks of a pod, apart from the engine and the words in which it was said."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, IntEnum, auto
from itertools import chain, islice, product

# A number is in the field's own unit: seconds, cores, bytes, or an ID.
Value = Decimal | str | bool | None
_MAX_ALTERNATIVES = 32


class Relation(Enum):
    # The rule is about this field, and says no more that we can read.
    NAMED = auto()
    PRESENT = auto()
    ABSENT = auto()
    # To be left unset, because the server fills it in.
    ASSIGNED = auto()
    # For a list, one of its items. Several of these for one field are a choice.
    EQUAL = auto()
    NOT_EQUAL = auto()
    AT_LEAST = auto()
    ABOVE = auto()
    AT_MOST = auto()
    BELOW = auto()
    # A limit may be at most this many times its request. 1 means that they are equal.
    MAX_RATIO = auto()
    STARTS_WITH = auto()
    ENDS_WITH = auto()
    MATCHES = auto()
    MAX_LENGTH = auto()

    @property
    def opposite(self) -> "Relation":
        for one, other in _OPPOSITES:
            if self in (one, other):
                return other if self is one else one
        return Relation.NAMED

    @property
    def mirrored(self) -> "Relation":
        """With the two sides of the comparison exchanged."""
        for one, other in ((Relation.AT_LEAST, Relation.AT_MOST), (Relation.ABOVE, Relation.BELOW)):
            if self in (one, other):
                return other if self is one else one
        return self


_OPPOSITES = (
    (Relation.PRESENT, Relation.ABSENT),
    (Relation.EQUAL, Relation.NOT_EQUAL),
    (Relation.AT_LEAST, Relation.BELOW),
    (Relation.AT_MOST, Relation.ABOVE),
)
COMPARISONS = {
    "==": Relation.EQUAL,
    "!=": Relation.NOT_EQUAL,
    ">=": Relation.AT_LEAST,
    ">": Relation.ABOVE,
    "<=": Relation.AT_MOST,
    "<": Relation.BELOW,
}


class Certainty(IntEnum):
    # A word that may have been used in passing. It orders the search, and is not reported.
    POSSIBLE = auto()
    # Prose that is about the field.
    LIKELY = auto()
    # From a path, an expression or a policy, or from prose that gives the field and its value together.
    STATED = auto()


@dataclass(frozen=True)
class Requirement:
    # A JSON pointer into the pod. It may stop at a parent, and may lack a container's index.
    path: str
    relation: Relation = Relation.NAMED
    value: Value = None
    certainty: Certainty = Certainty.STATED
    # What the server counted for the whole pod, injected containers included.
    observed: Decimal | None = None
    # It holds only today, as the room that is left in a quota does.
    temporary: bool = False
    # It binds only a pod that sets the field.
    if_present: bool = False
    # The part of a field that is meant, such as a label's key or `limits`. It is filled in once the field is known.
    key: str = ""


# A rule is met when all the requirements of any one alternative are.
Alternatives = tuple[tuple[Requirement, ...], ...]
NO_REQUIREMENTS: Alternatives = ((),)


def only(*requirements: Requirement) -> Alternatives:
    return (requirements,)


def all_of(parts: Iterable[Alternatives]) -> Alternatives:
    result = NO_REQUIREMENTS
    for part in parts:
        combined = (tuple(dict.fromkeys(left + right)) for left, right in product(result, part))
        result = tuple(islice(combined, _MAX_ALTERNATIVES))
    return result


def any_of(parts: Iterable[Alternatives]) -> Alternatives:
    """An alternative of which nothing could be read is left out."""
    readable = dict.fromkeys(alternative for alternative in chain.from_iterable(parts) if alternative)
    return tuple(readable)[:_MAX_ALTERNATIVES] or NO_REQUIREMENTS


def pointer_to(*names: str) -> str:
    return "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names)
