"""Read a refusal, change the pod, and ask again: a bounded search in which the API server is the only judge."""

import collections
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.prose import topics
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.changes import apply_plan, describe
from kubectl_secure.repair.fields.situation import Guess, Move, Situation
from kubectl_secure.repair.proposals import USERS_TO_GIVE, last_resorts, proposals
from kubectl_secure.repair.responsibility import was_asked

MAX_TRIES = 40
MAX_TRIMS = 24
MAX_RETURNS = 3

# Gives no violations for a pod that passes, and None for one of our making that is no good for another reason.
Judge = Callable[[Draft], list[Violation] | None]


@dataclass(frozen=True)
class Setting:
    value: Any
    cause: Violation
    guessed: bool


RepairPlan = dict[str, Setting]


@dataclass(frozen=True)
class Agreement:
    draft: Draft
    # Each change in words, with the rule that asked for it.
    repairs: list[tuple[str, Violation]]


class NoAgreement(Exception):
    def __init__(self, violations: list[Violation]) -> None:
        super().__init__()
        self.violations = violations


class Unjudged(Exception):
    """Raised by a judge that cannot get a verdict by dry-run. `agreement` is set if the draft has no guess in it."""

    def __init__(self, webhook: Violation) -> None:
        super().__init__()
        self.webhook = webhook
        self.agreement: Agreement | None = None


def complaint(violation: Violation) -> tuple[str, str, str]:
    """The same complaint, whatever value it says back to us."""
    return violation.engine, violation.policy, re.sub(r"(?<![\[/])\d[\w.]*", "", violation.message)


def _goes_round(trail: list[tuple[RepairPlan, list[Violation]]]) -> bool:
    """A complaint that keeps coming back after it was met: two rules want opposite things."""
    steps = [set(map(complaint, violations)) for _, violations in trail]
    returns = collections.Counter(key for before, now in itertools.pairwise(steps) for key in now - before)
    return max(returns.values(), default=0) > MAX_RETURNS


def _fingerprint(draft: Draft) -> str:
    return json.dumps([draft.pod, draft.via_job], sort_keys=True)


class Negotiation:
    def __init__(self, base: Draft, judge: Judge, peers: Callable[[], Mapping[str, int]]) -> None:
        self._base, self._judge, self._peers = base, judge, peers
        self._seen: set[str] = set()
        self._useless: set[tuple[object, str]] = set()
        self._dead_ends: list[Violation] = []
        self._against_job: list[Violation] = []

    def run(self, violations: list[Violation]) -> Agreement:
        """From the refusal of the base draft. A dead end steps back, since an earlier repair may have caused it."""
        trail: list[tuple[RepairPlan, list[Violation]]] = [({}, violations)]
        self._seen.add(_fingerprint(self._base))
        tries = 0
        while trail and tries < MAX_TRIES and not _goes_round(trail):
            plan, violations = trail[-1]
            proposed, moves = self._advance(plan, violations)
            if not moves:
                if self._only_the_user_can_help(plan, violations):
                    raise NoAgreement(violations)
                self._dead_ends += trail.pop()[1]
                if "job" in plan:
                    self._against_job += violations
                continue
            draft, outcome = self._draft(proposed), None
            if _fingerprint(draft) not in self._seen:
                self._seen.add(_fingerprint(draft))
                outcome, tries = self._judge_plan(proposed), tries + 1
            if outcome == []:
                return self._agreement(self._trim(proposed))
            standing = {complaint(violation) for violation in outcome or violations}
            for violation, move in moves:
                if complaint(violation) in standing:
                    self._useless.add((complaint(violation), repr(move)))
                    proposed |= {knob: Setting(value, violation, True) for knob, value in move.items()}
            if outcome:
                trail.append((proposed, outcome))
        raise NoAgreement(self._most_stubborn([violation for _, step in trail for violation in step]))

    def _judge_plan(self, plan: RepairPlan) -> list[Violation] | None:
        try:
            return self._judge(self._draft(plan))
        except Unjudged as error:
            if not any(setting.guessed for setting in plan.values()):
                error.agreement = self._agreement(plan)
            raise

    def _passes(self, plan: RepairPlan) -> bool:
        try:
            return self._judge(self._draft(plan)) == []
        except Unjudged:
            return False

    def _draft(self, plan: RepairPlan) -> Draft:
        return apply_plan(self._base, {knob: setting.value for knob, setting in plan.items()})

    def _advance(
        self, plan: RepairPlan, violations: list[Violation]
    ) -> tuple[RepairPlan, list[tuple[Violation, Move]]]:
        """The next move for every fault that is named. Blind guesses wait until no such move is left."""
        refused, made = self._draft(plan), list[tuple[Violation, Move]]()
        for guessing in (False, True):
            for violation in violations:
                situation = Situation(violation, refused, self._draft(plan), self._peers)
                for series in [last_resorts(situation)] if guessing else proposals(situation):
                    if step := self._next_move(plan, violation, series):
                        plan = step[0]
                        made.append((violation, step[1]))
                if guessing and made:
                    break
            if made:
                break
        return plan, made

    def _next_move(
        self, plan: RepairPlan, violation: Violation, series: Iterator[Move]
    ) -> tuple[RepairPlan, Move] | None:
        before = _fingerprint(self._draft(plan))
        for move in series:
            if (complaint(violation), repr(move)) not in self._useless:
                changed = {knob: value for knob, value in move.items() if knob not in plan or plan[knob].value != value}
                after = plan | {
                    knob: Setting(value, violation, isinstance(move, Guess)) for knob, value in changed.items()
                }
                if _fingerprint(self._draft(after)) != before:
                    return after, move
        return None

    def _only_the_user_can_help(self, plan: RepairPlan, violations: list[Violation]) -> bool:
        touched = {topic.name for setting in plan.values() if not setting.guessed for topic in topics(setting.cause)}
        return any(
            topic.name not in touched and (topic.name in USERS_TO_GIVE or was_asked(topic, self._base, violation))
            for violation in violations
            for topic in topics(violation)
        )

    def _most_stubborn(self, unfinished: list[Violation]) -> list[Violation]:
        """The complaints that stood most often, and those about the same fields, with which they may conflict."""
        stood = self._dead_ends + unfinished
        counts = collections.Counter(map(complaint, stood))
        # The wording that is kept is the earliest on the trail, which is about the pod nearest to the user's.
        distinct = {complaint(violation): violation for violation in [*unfinished[::-1], *self._dead_ends]}
        worst = [violation for key, violation in distinct.items() if counts[key] == max(counts.values())]
        shared = {topic for violation in worst for topic in topics(violation)}
        related = [violation for violation in distinct.values() if shared & set(topics(violation))]
        one_each: dict[str, Violation] = {}
        for violation in [*worst, *related, *self._against_job[:1]]:
            one_each.setdefault(violation.rule, violation)
        return worst + [violation for violation in one_each.values() if violation not in worst]

    def _trim(self, plan: RepairPlan) -> RepairPlan:
        """Take back each guess that the pod passes without. A lasting pod keeps nothing at all that it can spare."""
        doubtful = [knob for knob, setting in plan.items() if setting.guessed or self._base.purpose == "run"]
        doubtful.sort(key=lambda knob: knob.startswith("requests"))
        for knob in doubtful[:MAX_TRIMS]:
            # A limit with no request would become the request, and /tmp stays writable under a read-only root.
            limit = plan.get(knob.replace("requests", "limits")) if knob.startswith("requests") else None
            if knob != "scratch" and not (limit and limit.value):
                smaller = {other: setting for other, setting in plan.items() if other != knob}
                same = _fingerprint(self._draft(smaller)) == _fingerprint(self._draft(plan))
                if same or self._passes(smaller):
                    plan = smaller
        return plan

    def _agreement(self, plan: RepairPlan) -> Agreement:
        draft = self._draft(plan)
        changes: dict[str, tuple[list[str], Violation]] = {}
        for knob, setting in plan.items():
            without = self._draft({other: each for other, each in plan.items() if other != knob})
            read_only = knob == "scratch" and "readOnlyRoot" in plan and self._base.purpose != "debug"
            if _fingerprint(without) != _fingerprint(draft) or (read_only and setting.value is None):
                words = describe(knob, setting.value)
                changes.setdefault(setting.cause.rule, ([], setting.cause))[0].append(words)
        return Agreement(draft, [(", ".join(words), cause) for words, cause in changes.values()])
