"""The record of a field: how it is recognised, which values to try, how to write one, and who may."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any, Protocol

from kubectl_secure.podspec.draft import Draft, Purpose
from kubectl_secure.podspec.options import flag_usage
from kubectl_secure.refusals.reading import Refusal
from kubectl_secure.refusals.requirement import Certainty, Relation, Requirement
from kubectl_secure.refusals.vocabulary import Term
from kubectl_secure.repair.editor import Editor

NOWHERE: frozenset[Purpose] = frozenset()
THROWAWAY_PODS: frozenset[Purpose] = frozenset(("shell", "run-once"))
NEW_PODS: frozenset[Purpose] = THROWAWAY_PODS | {"run"}
EVERYWHERE: frozenset[Purpose] = NEW_PODS | {"debug"}


class Basis(IntEnum):
    """Where a value came from."""

    GUESS = auto()
    # The rule names the field, and the value is our own default for it.
    DEFAULT = auto()
    STATED = auto()


class Guessing(Enum):
    """When a field is changed for a refusal that does not name it."""

    NEVER = auto()
    # In every guess, since the change does no harm.
    ALWAYS = auto()
    # The rest are tried in a guess of their own, since other policies or the server itself may refuse them.
    AS_A_JOB = auto()
    WITHOUT_CONVENIENCES = auto()
    WITH_NODE_FEATURES = auto()
    # Only when no repair has passed, to find what to advise.
    AS_ADVICE = auto()


@dataclass(frozen=True)
class Candidate:
    """For a field with keys, the value is a map of the entries to set, or with None to remove."""

    value: Any
    basis: Basis = Basis.GUESS
    # It is for the user to choose, whatever the field's record allows.
    needs_user: bool = False


# Leave the field as it is. It comes first where the field may have been named only in passing.
KEEP = Candidate(object())


class NamespaceFacts(Protocol):
    """What the cluster tells of the namespace, where the user may read it. Each is fetched once, when first asked."""

    def usual_ids(self) -> Mapping[str, int]:
        """By the name of their securityContext field."""

    def service_accounts(self) -> Sequence[str]: ...

    def classes(self, plural: str) -> Sequence[str]:
        """The names of the cluster's `priorityclasses` or `runtimeclasses`."""

    def standing_requirements(self) -> Sequence[Requirement]:
        """The bounds of its LimitRanges."""


@dataclass(frozen=True)
class Question:
    """Which values of one field should be tried for one refusal."""

    # The pod that was refused.
    draft: Draft
    refusal: Refusal
    # What this refusal asks of the field. Empty if it does not name it.
    own: Sequence[Requirement]
    # What the refusals before it have stated of the field.
    others: Sequence[Requirement]
    facts: NamespaceFacts
    # From `fix --uid`.
    chosen_user: int | None = None

    @property
    def has_exact_value(self) -> bool:
        """Whether an expression or an engine's own format gives the value or its bounds, so that no guess is needed."""
        return self.refusal.violation.is_formal and any(each.value is not None for each in self.own)

    def asks(self, *relations: Relation) -> bool:
        return any(each.relation in relations and each.certainty > Certainty.POSSIBLE for each in self.own)

    def strings(self, *relations: Relation) -> list[str]:
        return [each.value for each in self.own if each.relation in relations and isinstance(each.value, str)]

    def is_exact(self, value: str) -> bool:
        """Whether an expression, a policy or a `key=value` gives this very value."""
        return any(each.value == value and each.relation is Relation.EQUAL for each in self.own)

    def choices(self, allowed: Sequence[str]) -> list[str]:
        """Those of an enum's values that the rule has, the required ones first and the forbidden ones left out."""
        spelt = {value.lower(): value for value in allowed}
        ordered = sorted(self.refusal.words, key=lambda word: word.is_warned_against)
        words = [word.text for word in ordered if word.quoted or not word.text.islower() or word.text in allowed]
        named = [spelt.get(text.lower()) for text in self.strings(Relation.EQUAL) + words]
        return [value for value in dict.fromkeys(named) if value and value not in self.strings(Relation.NOT_EQUAL)]


def _no_candidates(_: Question) -> Iterable[Candidate]:
    return ()


def _no_values(_: Question, __: Any) -> list[Any]:
    return []


def _write_nothing(_: Editor, __: Any) -> None:
    pass


@dataclass(frozen=True, eq=False, kw_only=True)
class Field(Term):
    # For someone who edits a manifest. `removal` is for a rule that bans the field.
    remedy: str
    removal: str = ""
    # Best first.
    candidates: Callable[[Question], Iterable[Candidate]] = _no_candidates
    # For a value that was a guess and passed: those that would suit the user better, best first.
    better_values: Callable[[Question, Any], list[Any]] = _no_values
    # For a value that prose states and that would do harm if misread: the values beside it. If the server admits them
    # all, the number is no edge of what the rule allows, and so was a guess.
    neighbours: Callable[[Question, Any], list[Any]] = _no_values
    write: Callable[[Editor, Any], None] = _write_nothing
    # The change in words, given its value and the pod that has it.
    describe: Callable[[Any, Draft], str] | None = None
    # The commands whose pod a repair may change so. Anywhere else the change is only advice.
    repairs: frozenset[Purpose] = NOWHERE
    guessing: Guessing = Guessing.NEVER
    # Whether `fix` may write it into a manifest.
    fix_writes: bool = False
    # Both a pod and a container have it.
    has_two_levels: bool = False
    # An ephemeral container has it too.
    in_ephemeral: bool = False
    # The field of PodOptions whose flag sets it.
    option: str = ""
    # A flag that is no pod option, with its placeholder.
    other_flag: str = ""
    # What to type after the flag, for a value. None if the value is to be had by leaving the flag out.
    flag_value: Callable[[Any], str | None] | None = None
    # What to say where we may not make the change and no flag does, in place of giving the --overrides for it.
    advice: str = ""

    @property
    def usage(self) -> str:
        """Such as `--uid N`, with no choice that a shell would take for a pipe. Empty if it has no flag."""
        return flag_usage(self.option).partition("|")[0] if self.option else self.other_flag

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def is_users_to_supply(self) -> bool:
        """Only the user knows its value, or may claim it."""
        return bool(self.usage) and (self.has_keys or not self.repairs)


def always(value: Any) -> Callable[[Question], Iterable[Candidate]]:
    """For a field that has only one value that a repair may give it."""
    return lambda _: [Candidate(value, Basis.STATED)]


def on_pod(*path: str) -> Callable[[Editor, Any], None]:
    return lambda editor, value: editor.set_on_pod(path, value)


def on_containers(*path: str) -> Callable[[Editor, Any], None]:
    return lambda editor, value: editor.set_on_containers(path, value)


def says(template: str, *, unset: str = "") -> Callable[[Any, Draft], str]:
    return lambda value, _: unset if value is None else template.format(value)
