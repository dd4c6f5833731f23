"""What to try for one refusal, best first: the fields that it names, then every harmless change, then advice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby, islice, zip_longest
from typing import TypeVar

from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.reading import ByField, Refusal
from kubectl_secure.refusals.requirement import Certainty, Requirement
from kubectl_secure.repair.editor import Level
from kubectl_secure.repair.fields.field import KEEP, Basis, Candidate, Field, Guessing, NamespaceFacts, Question
from kubectl_secure.repair.fields.table import FIELDS
from kubectl_secure.repair.plan import Change, Plan, Slot, apply_changes, fingerprint, is_advice

T = TypeVar("T")

_MAX_CANDIDATES = 20
_MAX_ADVICE_CANDIDATES = 8
# This many attempts on the fields that a refusal names come before any other field is touched.
_NAMED_FIRST = 3
# How many sets of values are tried for the fields that it does not name.
_GUESS_ROUNDS = 7
_PARTS = 4

# The changes for one field. Empty to leave the field as it is.
_Choice = tuple[Change, ...]


@dataclass(frozen=True)
class Attempt:
    changes: tuple[Change, ...] = ()
    # Earlier changes that are taken back, since they may have caused the refusal.
    takes_back: tuple[Slot, ...] = ()


@dataclass(frozen=True)
class Situation:
    """Where the search stands."""

    base: Draft
    plan: Plan
    # Every refusal that it has met.
    refusals: Sequence[Refusal]
    facts: NamespaceFacts
    chosen_user: int | None
    # The fields for which a guess has already run into another rule.
    avoided: frozenset[Field] = frozenset()

    @cached_property
    def draft(self) -> Draft:
        return apply_changes(self.base, self.plan.values())

    def question(self, refusal: Refusal, field: Field, own: Sequence[Requirement]) -> Question:
        others = []
        for other in self.refusals:
            if other is not refusal and not other.violation.is_alternative:
                first, *rest = (alternative.get(field, []) for alternative in other.alternatives)
                others += [
                    each for each in first if each.certainty is Certainty.STATED and all(each in way for way in rest)
                ]
        return Question(self.draft, refusal, own, others, self.facts, self.chosen_user)


def suspects(refusal: Refusal, plan: Plan) -> list[Change]:
    """The changes that were made for other rules to the fields that this one is about."""
    return [change for change in plan.values() if change.field in refusal.reported and change.cause is not refusal]


def guesses_for_others(refusal: Refusal, plan: Plan) -> list[Change]:
    return [change for change in plan.values() if change.basis is Basis.GUESS and change.cause is not refusal]


def split(items: list[Slot], parts: int = _PARTS) -> list[list[Slot]]:
    size = max(1, -(-len(items) // parts))
    return [items[start : start + size] for start in range(0, len(items), size)]


def attempts_for(refusal: Refusal, situation: Situation) -> Iterator[Attempt]:
    plan = situation.plan
    needless = [change for change in suspects(refusal, plan) if change.basis is Basis.GUESS]
    if needless:
        yield Attempt(takes_back=tuple(change.slot for change in needless))

    ways = [_Way(refusal, alternative, situation) for alternative in refusal.alternatives]
    named = interleave([way.on_named_fields() for way in ways])
    advice = list(interleave([way.as_advice() for way in ways]))
    likely = [attempt for attempt in advice if refusal.is_exact or _is_likely_advice(attempt)]
    guesses = iter(()) if refusal.is_exact else ways[0].on_all_fields()

    yield from named if refusal.is_exact else islice(named, _NAMED_FIRST)
    yield from likely[:_NAMED_FIRST]
    yield from chain(islice(guesses, 1), named, guesses)
    earlier_guesses = [change.slot for change in guesses_for_others(refusal, plan)]
    if not refusal.is_exact:
        yield from (Attempt(takes_back=tuple(part)) for part in split(earlier_guesses))
    yield from (attempt for attempt in advice if attempt not in likely[:_NAMED_FIRST])
    if not refusal.is_exact:
        yield from ways[0].as_advice_on_all_fields()


def interleave(series: list[Iterator[T]]) -> Iterator[T]:
    """The first of each, then the second of each, and so on."""
    return (each for each in chain.from_iterable(zip_longest(*series)) if each)


def _is_likely_advice(attempt: Attempt) -> bool:
    """To ask for something is likely enough. To ask the user to give something up takes a rule that says so."""
    least = (Basis.STATED if change.overrides else Basis.DEFAULT for change in attempt.changes)
    return all(change.basis >= basis for change, basis in zip(attempt.changes, least, strict=True) if change.needs_user)


def _nth(choices: list[_Choice], index: int) -> _Choice:
    """A field that has run out of candidates goes back to its first."""
    if not choices:
        return ()
    return choices[index] if index < len(choices) else choices[0]


def _is_stated(choices: list[_Choice]) -> bool:
    return any(change.basis is Basis.STATED for change in _nth(choices, 0))


class _Way:
    """The attempts at one of a refusal's alternatives."""

    def __init__(self, refusal: Refusal, alternative: ByField, situation: Situation) -> None:
        self._refusal = refusal
        self._situation = situation
        self._purpose = situation.base.purpose
        self._requirements = {field: found for field, found in alternative.items() if isinstance(field, Field)}
        self._choices: dict[Field, list[_Choice]] = {}
        self._named = [field for field in self._requirements if self._is_named(field) and self._is_reachable(field)]

    def on_named_fields(self) -> Iterator[Attempt]:
        """Every field moves to its next candidate at once. One field alone does so too, for the first few."""
        choices = [self._repairs(field) for field in self._named]
        first = [_nth(each, 0) for each in choices]
        possible = [field for field in self._requirements if field not in self._named and self._is_reachable(field)]
        longest = max(map(len, choices), default=0)
        for index in range(longest):
            yield from self._at_each_level([_nth(each, 0 if _is_stated(each) else index) for each in choices])
            for position, each in enumerate(choices):
                if 0 < index < len(each) and (index <= 2 or _is_stated(each)):
                    yield from self._at_each_level([*first[:position], each[index], *first[position + 1 :]])
            if index <= 2:
                in_passing = [_nth(self._repairs(field), index) for field in possible]
                yield self._attempt(first + in_passing, as_guess=possible)
            if index == min(1, longest - 1):
                # It may name a field only to say that it is not wanted.
                yield from (self._attempt([*first[:each], *first[each + 1 :]]) for each in range(len(first)))
        # A rule may allow a field on only one of the pod and its containers.
        for level in (Level.POD, Level.CONTAINERS):
            yield self._attempt(first, level)

    def on_all_fields(self) -> Iterator[Attempt]:
        """Every harmless change at once. Those that were not needed are taken back when the pod has passed."""
        first = self._all_fields(0)
        yield first
        if self._purpose == "workload":
            return
        apart = self._apart_from(first)
        rounds = map(self._all_fields, range(1, _GUESS_ROUNDS))
        # A refusal that names fields more likely wants other values for them than another kind of pod.
        yield from chain(rounds, apart) if self._named else interleave([apart, rounds])
        # Two rules may be about one field, and the value that passed the first may not be its only one.
        shared = [change.field for change in self._settled() if change.field.units and change.basis < Basis.STATED]
        for index in range(1, _GUESS_ROUNDS):
            yield self._attempt([_nth(self._repairs(field), index) for field in shared], as_guess=shared)

    def _apart_from(self, first: Attempt) -> Iterator[Attempt]:
        for guessing in (Guessing.AS_A_JOB, Guessing.WITHOUT_CONVENIENCES, Guessing.WITH_NODE_FEATURES):
            fields = [field for field in self._guessable() if field.guessing is guessing]
            firsts = [next(filter(None, self._repairs(field)), ()) for field in fields]
            yield Attempt(first.changes + self._attempt(firsts, as_guess=fields).changes)

    def as_advice(self) -> Iterator[Attempt]:
        repairs = [_nth(self._repairs(field), 0) for field in self._named]
        advice = [choices for field in self._named if (choices := self._advice(field))]
        for index in range(max(map(len, advice), default=0)):
            yield self._attempt(repairs + [_nth(choices, index) for choices in advice])
            for choices in advice if len(advice) > 1 else ():
                if index < len(choices):
                    yield self._attempt([*repairs, choices[index]])

    def as_advice_on_all_fields(self) -> Iterator[Attempt]:
        """What the user could supply, for a rule that names it in no words that we know."""
        if self._purpose == "workload":
            return
        advice = {field: self._advice_to_add(field) for field in FIELDS if field.guessing is not Guessing.NEVER}
        advice = {field: choices for field, choices in advice.items() if choices and self._is_reachable(field)}
        # The server refuses a pod that names a class or an account that does not exist, so those go one at a time.
        alone = [field for field in advice if field.guessing is Guessing.AS_ADVICE and not field.has_keys]
        together = [
            field for field in advice if field not in alone and field.guessing is not Guessing.WITH_NODE_FEATURES
        ]
        for index in range(_MAX_ADVICE_CANDIDATES):
            attempt = self._attempt([_nth(advice[field], index) for field in together], as_guess=together)
            yield attempt
            if index == 0:
                yield Attempt(self._all_fields(0).changes + attempt.changes)
            for field in alone if index < _NAMED_FIRST else ():
                yield self._attempt([_nth(advice[field], index)], as_guess=[field])

    def _advice_to_add(self, field: Field) -> list[_Choice]:
        choices = [choice for choice in self._all_choices(field) if choice and choice[0].needs_user]
        guesses = [choice for choice in choices if choice[0].basis is Basis.GUESS]
        return choices if field.guessing is Guessing.AS_ADVICE else guesses or choices

    def _all_fields(self, index: int) -> Attempt:
        unnamed = [
            field for field in self._guessable() if field.guessing is Guessing.ALWAYS and field not in self._named
        ]
        choices = []
        for field in self._named + unnamed:
            # Leaving a field to the server is no harmless guess, and neither is taking away what is ours.
            repairs = [each for each in self._repairs(field) if field.has_keys or not _unsets_identity(each)]
            has_value = any(each.value is not None for each in self._requirements.get(field, []))
            if field in self._named and (has_value or field.guessing is not Guessing.ALWAYS):
                # It keeps the value that the rule seems to give it, while the others vary.
                from_rule = [each for each in repairs if each and each[0].basis is not Basis.DEFAULT]
                choices.append(_nth(from_rule if has_value and index else repairs, 0))
            else:
                choices.append(_nth(repairs, index))
        return self._attempt(choices, as_guess=unnamed)

    def _guessable(self) -> list[Field]:
        """A field that another rule needs stays as it is. A resource may move within the bounds that were stated."""
        fixed = {change.field for change in self._settled() if not change.field.has_keys}
        fixed -= {change.field for change in self._settled() if change.field.is_resource and change.basis > Basis.GUESS}
        fields = [field for field in FIELDS if field.guessing is not Guessing.NEVER and self._is_reachable(field)]
        if self._purpose == "workload":
            fields = [field for field in fields if field.fix_writes and not field.units]
        return [field for field in fields if field not in fixed | self._situation.avoided]

    def _settled(self) -> list[Change]:
        return [each for each in self._situation.plan.values() if each.basis > Basis.GUESS or not each.may_be_needless]

    def _is_named(self, field: Field) -> bool:
        binding = [each for each in self._requirements[field] if not each.if_present or self._has(each.path)]
        return field in self._refusal.reported or any(each.certainty > Certainty.POSSIBLE for each in binding)

    def _has(self, path: str) -> bool:
        names = [int(name) if name.isdecimal() else name for name in path.split("/")[1:]]
        return dig(self._situation.draft.pod, *names) is not None

    def _is_reachable(self, field: Field) -> bool:
        return self._purpose != "debug" or field.in_ephemeral

    def _repairs(self, field: Field) -> list[_Choice]:
        return [choice for choice in self._all_choices(field) if not is_advice(choice)]

    def _advice(self, field: Field) -> list[_Choice]:
        """What only the user may choose, and what would take overriding their own choice."""
        advice = []
        for choice in self._all_choices(field):
            overriding = tuple(replace(change, overrides=True, needs_user=True) for change in choice)
            if self._fingerprint(overriding) != self._fingerprint(choice):
                advice.append(overriding)
            elif is_advice(choice):
                advice.append(choice)
        return advice[:_MAX_ADVICE_CANDIDATES]

    def _all_choices(self, field: Field) -> list[_Choice]:
        if field not in self._choices:
            question = self._situation.question(self._refusal, field, self._requirements.get(field, []))
            candidates = list(islice(field.candidates(question), _MAX_CANDIDATES))
            # One that comes again later keeps its place, so that the lists of two fields stay in step.
            distinct = [next(run) for _, run in groupby(candidates, key=lambda each: (each.value, each.needs_user))]
            self._choices[field] = [self._choice(field, candidate) for candidate in distinct]
        return self._choices[field]

    def _choice(self, field: Field, candidate: Candidate) -> _Choice:
        if candidate is KEEP:
            return ()
        # In a workload, any field that a repair changes anywhere may be changed to see what is refused next.
        is_allowed = self._purpose in field.repairs or (self._purpose == "workload" and bool(field.repairs))
        change = Change(field, candidate.value, candidate.basis, self._refusal)
        change = replace(change, needs_user=candidate.needs_user or not is_allowed)
        if not field.has_keys:
            return (change,)
        return tuple(replace(change, key=key, value={key: value}) for key, value in candidate.value.items())

    def _fingerprint(self, choice: _Choice) -> str:
        plan = self._situation.plan | {change.slot: change for change in choice}
        return fingerprint(apply_changes(self._situation.base, plan.values()))

    def _at_each_level(self, choices: list[_Choice]) -> Iterator[Attempt]:
        """For a manifest, the smallest edit comes first."""
        for level in (Level.POD, Level.CONTAINERS) if self._purpose == "workload" else ():
            yield self._attempt(choices, level)
        yield self._attempt(choices)

    def _attempt(self, choices: list[_Choice], level: Level = Level.BOTH, as_guess: Sequence[Field] = ()) -> Attempt:
        changes = []
        for change in chain.from_iterable(choices):
            basis = Basis.GUESS if change.field in as_guess else change.basis
            changes.append(replace(change, basis=basis, level=level if change.field.has_two_levels else Level.BOTH))
        return Attempt(tuple(changes))


def _unsets_identity(choice: _Choice) -> bool:
    return any(change.value is None and change.field.has_two_levels for change in choice)
