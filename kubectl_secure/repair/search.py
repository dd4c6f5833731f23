"""Read a refusal, change the pod, and ask again: a bounded search in which only a dry-run decides.

It serves `shell`, `run`, `exec`, `check` and `fix`. A draft's purpose says which fields may change.
"""

import collections
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from typing import NamedTuple

from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec.draft import Draft, lost_confinement
from kubectl_secure.refusals.reading import Refusal
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.attempts import Attempt, Situation, attempts_for, guesses_for_others, interleave, suspects
from kubectl_secure.repair.editor import Level
from kubectl_secure.repair.fields.field import Basis, Field, NamespaceFacts
from kubectl_secure.repair.fields.resources import for_own_container
from kubectl_secure.repair.plan import Change, Plan, fingerprint, is_advice, without
from kubectl_secure.repair.reduction import Reduction
from kubectl_secure.repair.trials import Answer, Trials

# The dry-runs for finding a pod that passes. Reduction has a limit of its own.
MAX_SEARCH = 60
# How many attempts go out side by side. The first for a refusal goes alone, since it usually passes.
_WIDTHS = (1, 3, 4)
# Messages that differ only in their numbers count as this many rules at most.
_MAX_LOOKALIKES = 4
# In the JSON of a pod, a number or a quantity that is a field's whole value.
_WHOLE_VALUE = re.compile(r'(?:": |\[)"?(\d[\w.]*)"?[,}\]]')
_MAX_DEAD_ENDS = 3
_HAS_DIGIT = re.compile(r"(?<![\[/\w.-])[\w.-]{0,80}\d[\w.-]{0,80}")

# Gives each violation's requirements, with what its policy says if that can be read.
ReadViolations = Callable[[Sequence[Violation]], list[Refusal]]


class _Rule(NamedTuple):
    """What stays the same when one rule refuses two pods."""

    engine: str
    policy: str
    # The message without its numbers, and which of the rules with that wording it is.
    wording: str
    index_among_lookalikes: int


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    # To the pod with the plan. It was admitted unless `blockers` or `answer.unsupported` says otherwise.
    answer: Answer
    # The refusals that no change got past.
    blockers: list[Refusal] = field(default_factory=list)
    # Every refusal on the way to the plan, with the plan of the pod that it refused.
    met: list[tuple[Refusal, Plan]] = field(default_factory=list)

    @property
    def advice(self) -> list[Change]:
        return [change for change in self.plan.values() if change.needs_user]


@dataclass
class _Step:
    """A pod that was refused, and what is left to try for it."""

    plan: Plan
    answer: Answer
    refusals: dict[_Rule, Refusal]
    parent: "_Step | None"
    untried: Iterator["_Trial"]
    rounds: int = 0
    # The trials that got past one of its refusals, and have not been followed yet.
    promising: list[tuple[Plan, Answer]] = field(default_factory=list)
    # One that passes only with a pod that is less confined. It is advice if nothing else passes.
    loosened: tuple[Plan, Answer] | None = None

    def path(self) -> list["_Step"]:
        return [*self.parent.path(), self] if self.parent else [self]


@dataclass(frozen=True)
class _Trial:
    plan: Plan
    attempts: dict[_Rule, Attempt]


class Search:
    def __init__(
        self,
        trials: Trials,
        read: ReadViolations,
        facts: NamespaceFacts,
        *,
        chosen_user: int | None = None,
        side_by_side: bool = True,
    ) -> None:
        self._trials = trials
        self._read = read
        self._facts = facts
        self._chosen_user = chosen_user
        self._widths = _WIDTHS if side_by_side else (1,)
        self._reduction = Reduction(trials, max(self._widths))
        self._lookalikes: dict[tuple[str, str, str], list[set[str]]] = {}
        self._refusals: dict[_Rule, Refusal] = {}
        self._times_refused: collections.Counter[_Rule] = collections.Counter()
        self._failed: set[tuple[_Rule, object]] = set()
        self._avoided: set[Field] = set()
        self._visited: set[str] = set()

    def run(self) -> Outcome:
        """Depth first. It steps back from a dead end only if an earlier change may have led there."""
        [first] = self._trials.ask([{}])
        step: _Step | None = self._step({}, first, None)
        dead_ends: list[_Step] = []
        while step:
            if step.promising:
                plan, answer = step.promising.pop(0)
                if not answer.violations:
                    outcome = self._finish(plan, answer, step)
                    if outcome:
                        return outcome
                elif fingerprint(self._trials.draft(plan)) not in self._visited:
                    step = self._step(plan, answer, step)
            elif self._dry_runs_left <= 0:
                dead_ends.append(
                    max(step.path(), key=lambda each: max(map(self._times_refused.__getitem__, each.refusals)))
                )
                break
            elif not self._try_next(step):
                if step.loosened:
                    step.promising, step.loosened = [step.loosened], None
                    continue
                dead_ends.append(step)
                step = step.parent if len(dead_ends) < _MAX_DEAD_ENDS and self._may_follow_from_changes(step) else None
        return _stuck(next((end for end in dead_ends if not _follows_from_guess(end)), dead_ends[0]))

    @property
    def _dry_runs_left(self) -> int:
        return MAX_SEARCH - (self._trials.dry_runs - self._reduction.dry_runs)

    def _step(self, plan: Plan, answer: Answer, parent: _Step | None) -> _Step:
        draft = self._trials.draft(plan)
        self._visited.add(fingerprint(draft))
        refusals = {}
        for refusal in self._read(answer.violations):
            rule = self._rule(refusal.violation, draft)
            # A rule keeps the one Refusal that its changes point to, and takes on the latest numbers.
            known = self._refusals.setdefault(rule, refusal)
            known.alternatives[:] = [
                {term: [for_own_container(each, draft) for each in found] for term, found in way.items()}
                for way in refusal.alternatives
            ]
            refusals[rule] = known
        if any(not (each.is_exact or each.reported) for each in refusals.values()):
            plan = self._without_needless_guesses(plan, refusals)
        return _Step(plan, answer, refusals, parent, self._trials_for(plan, refusals))

    def _without_needless_guesses(self, plan: Plan, refusals: dict[_Rule, Refusal]) -> Plan:
        """Before guessing for one more rule, learn which earlier guesses must stay as they are."""

        def gets_as_far(smaller: Plan, answer: Answer) -> bool:
            draft = self._trials.draft(smaller)
            return {self._rule(violation, draft) for violation in answer.violations} == refusals.keys()

        def is_earlier_guess(change: Change) -> bool:
            return change.basis is Basis.GUESS and change.cause not in refusals.values()

        return self._reduction.take_back(plan, gets_as_far, is_earlier_guess)

    def _rule(self, violation: Violation, draft: Draft) -> _Rule:
        """Equal for two violations whose messages differ only in what they repeat from the pod."""
        violation = violation.as_for_pod
        message = violation.message
        for echoed in (dig(draft.pod, "metadata", "name"), draft.main.get("image")):
            message = message.replace(str(echoed), "")
        wording = (violation.engine, violation.policy, _HAS_DIGIT.sub("", message))
        numbers = set(_HAS_DIGIT.findall(message))
        known = self._lookalikes.setdefault(wording, [])
        sent = set(_WHOLE_VALUE.findall(fingerprint(draft)))
        for index, earlier in enumerate(known):
            differing = {re.sub(r"[a-z.]+$", "", number) for number in numbers - earlier - sent} - sent
            if not differing or violation.complete or index + 1 == _MAX_LOOKALIKES:
                return _Rule(*wording, index)
        known.append(numbers)
        return _Rule(*wording, len(known) - 1)

    def _trials_for(self, plan: Plan, refusals: dict[_Rule, Refusal]) -> Iterator[_Trial]:
        """Each takes the next attempt for every refusal. Of the refusals that are alternatives, it takes only one."""
        # What was changed for a rule that still refuses has not helped.
        causes = list(refusals.values())
        plan = without(
            plan, [slot for slot, change in plan.items() if change.cause in causes and _is_uncertain(change)]
        )
        plan = {
            slot: replace(change, may_be_needless=True) if change.cause in causes else change
            for slot, change in plan.items()
        }
        series = [self._attempts(rule, plan) for rule, each in refusals.items() if not each.violation.is_alternative]
        alternatives = [self._attempts(rule, plan) for rule, each in refusals.items() if each.violation.is_alternative]
        series.append(interleave(alternatives))
        for chosen in zip_longest(*series):
            attempts = dict(filter(None, chosen))
            changed = plan
            for attempt in attempts.values():
                changed = self._with_attempt(changed, attempt)
            yield _Trial(changed, attempts)

    def _attempts(self, rule: _Rule, plan: Plan) -> Iterator[tuple[_Rule, Attempt]]:
        """Those that change the pod, and have not failed for this rule before."""
        refusals = list(self._refusals.values())
        situation = Situation(
            self._trials.base, plan, refusals, self._facts, self._chosen_user, frozenset(self._avoided)
        )
        seen = {fingerprint(situation.draft)}
        for attempt in attempts_for(self._refusals[rule], situation):
            result = fingerprint(self._trials.draft(self._with_attempt(plan, attempt)))
            if result not in seen and (rule, _signature(attempt)) not in self._failed:
                seen.add(result)
                yield rule, attempt

    def _with_attempt(self, plan: Plan, attempt: Attempt) -> Plan:
        plan = without(plan, [slot for slot in attempt.takes_back if slot in plan])
        for change in attempt.changes:
            violation = change.cause.violation
            if violation.is_alternative:
                plan = {slot: each for slot, each in plan.items() if not _is_other_alternative(each, violation)}
            earlier = plan.get(change.slot)
            if earlier and earlier.effect == change.effect:
                continue
            is_required = violation.complete or (change.cause.is_exact and len(change.cause.alternatives) == 1)
            kept = earlier if earlier and earlier.basis is not Basis.GUESS else None
            is_certain = change.basis is not Basis.GUESS and (len(attempt.changes) == 1 or is_required)
            plan[change.slot] = replace(change, may_be_needless=not is_certain, replaced=kept)
        return plan

    def _try_next(self, step: _Step) -> bool:
        """False when nothing is left to try."""
        width = self._widths[min(step.rounds, len(self._widths) - 1)]
        trials = list(islice(step.untried, min(width, self._dry_runs_left)))
        step.rounds += 1
        for trial, answer in zip(trials, self._trials.ask([trial.plan for trial in trials]), strict=True):
            if answer.failure and not step.promising:
                raise answer.failure
            self._judge(step, trial, answer)
        # A pod that passes as a repair ends the search, whatever else got further.
        step.promising.sort(key=lambda found: not _is_repair(*found))
        return bool(trials)

    def _judge(self, step: _Step, trial: _Trial, answer: Answer) -> None:
        draft = self._trials.draft(trial.plan)
        still = {self._rule(violation, draft) for violation in answer.violations}
        self._times_refused.update(still)
        if draft.purpose != "workload" and _breaks_a_policy(trial, answer):
            answer = Answer()
        is_answered = answer.stored is not None or answer.unsupported or answer.violations
        # A rule comes back when its own change is written over. If it names no field, nothing can be learnt from that.
        undone = {
            change.cause for slot, change in step.plan.items() if trial.plan.get(slot, change).effect != change.effect
        }
        came_back = [self._refusals.get(rule) for rule in still - step.refusals.keys()]
        if any(refusal and refusal in undone and not refusal.reported for refusal in came_back):
            return
        for rule, attempt in trial.attempts.items():
            if rule in still or not is_answered:
                self._failed.add((rule, _signature(attempt)))
            elif attempt.takes_back:
                self._avoided |= {field for field, _ in attempt.takes_back if field in step.refusals[rule].reported}
        if answer.stored is not None:
            plan = self._with_loosening_as_advice(trial.plan, answer)
            if plan is trial.plan:
                step.promising.append((plan, answer))
            elif plan:
                step.loosened = step.loosened or (plan, answer)
        elif is_answered and step.refusals.keys() & trial.attempts.keys() - still:
            step.promising.append((trial.plan, answer))

    def _with_loosening_as_advice(self, plan: Plan, answer: Answer) -> Plan | None:
        """A field that was left to the server, and that it did not fill in, is the user's to give up, if a flag can."""
        draft = self._trials.draft(plan)
        lost = lost_confinement(self._trials.base, answer.stored or draft.pod, draft.container)
        unset = [change for change in plan.values() if change.value is None and change.field.has_two_levels]
        if "runAsUser" not in lost and any(change.basis is Basis.STATED for change in unset):
            lost.discard("runAsGroup")  # A server that assigns the user has said that the group goes with it.
        if not lost or draft.purpose == "workload":
            return plan
        advice = [change for change in unset if change.field.flag_value and change.field.flag_value(None)]
        if lost == {"runAsGroup"} or not advice:
            return None
        return plan | {change.slot: replace(change, needs_user=True) for change in advice}

    def _finish(self, plan: Plan, answer: Answer, step: _Step) -> Outcome | None:
        met = _met(step)
        if answer.unsupported:
            return Outcome(plan, answer, met=met)
        situation = Situation(self._trials.base, {}, list(self._refusals.values()), self._facts, self._chosen_user)

        def passes(smaller: Plan, its_answer: Answer) -> bool:
            if its_answer.stored is None:
                return False
            judged = self._with_loosening_as_advice(smaller, its_answer)
            return judged is not None and judged == smaller

        plan = self._reduction.finish(plan, passes, situation)
        # A webhook that timed out may have let the pod through. A repair is checked by its create, and advice here.
        needs_confirming = is_advice(plan.values()) and self._trials.base.purpose != "workload"
        [answer] = self._trials.ask([plan], again=needs_confirming)
        if answer.failure:
            raise answer.failure
        return None if answer.stored is None else Outcome(plan, answer, met=met)

    def _may_follow_from_changes(self, step: _Step) -> bool:
        if step.parent and any(not answer.violations for _, answer in step.parent.promising):
            return True
        for refusal in step.refusals.values():
            has_guesses = not refusal.is_exact and guesses_for_others(refusal, step.plan)
            if suspects(refusal, step.plan) or has_guesses or refusal.violation.is_alternative:
                return True
        # A rule that came back was hidden for a while by another.
        return any(step.refusals.keys() & earlier.refusals.keys() for earlier in step.path()[:-1])


def _signature(attempt: Attempt) -> object:
    return frozenset(change.effect for change in attempt.changes), attempt.takes_back


def _breaks_a_policy(trial: _Trial, answer: Answer) -> bool:
    """Whether it takes a field off the pod or its containers, and a policy then fails for want of it."""
    changes = [change for attempt in trial.attempts.values() for change in attempt.changes]
    is_on_one_level = any(change.level is not Level.BOTH and change.cause.is_exact for change in changes)
    return is_on_one_level and any(violation.policy_error for violation in answer.violations)


def _is_uncertain(change: Change) -> bool:
    return change.basis is Basis.GUESS or (change.needs_user and change.basis is not Basis.STATED)


def _is_other_alternative(change: Change, violation: Violation) -> bool:
    return change.cause.violation.is_alternative and change.cause.violation.policy != violation.policy


def _is_repair(plan: Plan, answer: Answer) -> bool:
    return answer.stored is not None and not is_advice(plan.values())


def _follows_from_guess(step: _Step) -> bool:
    """Whether its refusals are all of our own making, and so say nothing about the user's pod."""
    for refusal in step.refusals.values():
        causes = suspects(refusal, step.plan)
        broke_policy = refusal.violation.policy_error and bool(causes)
        if not broke_policy and all(change.basis is not Basis.GUESS for change in causes):
            return False
    return True


def _met(step: _Step) -> list[tuple[Refusal, Plan]]:
    first_met: dict[Refusal, Plan] = {}
    for each in step.path():
        for refusal in each.refusals.values():
            first_met.setdefault(refusal, each.plan)
    return list(first_met.items())


def _stuck(step: _Step) -> Outcome:
    """A rule for which the same field was changed is reported too, since the two may contradict each other."""
    blockers = list(step.refusals.values())
    for refusal in step.refusals.values():
        blockers += [change.cause for change in suspects(refusal, step.plan)]
    plan = without(step.plan, [slot for slot, change in step.plan.items() if change.cause in blockers])
    return Outcome(plan, step.answer, list(dict.fromkeys(blockers)), _met(step))
