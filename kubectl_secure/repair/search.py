"""Read a refusal, change the pod, and ask again: a bounded search in which only a dry-run decides."""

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
from kubectl_secure.repair.fields.candidates import Candidate, Guess, RepairContext
from kubectl_secure.repair.proposals import USER_SUPPLIED_TOPICS, fallback_guesses, proposals
from kubectl_secure.repair.responsibility import was_asked

MAX_TRIES = 40
MAX_REMOVALS = 24
MAX_RECURRENCES = 3

# Gives no violations for a pod that passes, and None for a repaired pod that is invalid or less confined.
DryRun = Callable[[Draft], list[Violation] | None]


@dataclass(frozen=True)
class Choice:
    value: Any
    cause: Violation
    guessed: bool


RepairPlan = dict[str, Choice]


@dataclass(frozen=True)
class RepairedDraft:
    draft: Draft
    # Each change in words, with the rule that asked for it.
    repairs: list[tuple[str, Violation]]


class NoRepairFound(Exception):
    def __init__(self, violations: list[Violation]) -> None:
        super().__init__()
        self.violations = violations


class DryRunUnsupported(Exception):
    """Raised by a DryRun when a webhook does not support one. `repaired` is set if the draft has no guess in it."""

    def __init__(self, webhook: Violation) -> None:
        super().__init__()
        self.webhook = webhook
        self.repaired: RepairedDraft | None = None


def violation_key(violation: Violation) -> tuple[str, str, str]:
    """A key that is equal for two violations that differ only in the numbers that they quote."""
    return violation.engine, violation.policy, re.sub(r"(?<![\[/])\d[\w.]*", "", violation.message)


def _is_cycling(history: list[tuple[RepairPlan, list[Violation]]]) -> bool:
    """Whether a violation keeps coming back after it was repaired, as when two rules contradict each other."""
    steps = [set(map(violation_key, violations)) for _, violations in history]
    recurrences = collections.Counter(key for before, now in itertools.pairwise(steps) for key in now - before)
    return max(recurrences.values(), default=0) > MAX_RECURRENCES


def _fingerprint(draft: Draft) -> str:
    return json.dumps([draft.pod, draft.via_job], sort_keys=True)


class RepairSearch:
    def __init__(self, base: Draft, dry_run: DryRun, namespace_ids: Callable[[], Mapping[str, int]]) -> None:
        self._base, self._dry_run, self._namespace_ids = base, dry_run, namespace_ids
        self._seen: set[str] = set()
        self._ineffective: set[tuple[object, str]] = set()
        self._dead_ends: list[Violation] = []
        self._against_job: list[Violation] = []

    def run(self, violations: list[Violation]) -> RepairedDraft:
        """`violations` are those of the base draft. It backtracks, since an earlier repair may cause a dead end."""
        history: list[tuple[RepairPlan, list[Violation]]] = [({}, violations)]
        self._seen.add(_fingerprint(self._base))
        tries = 0
        while history and tries < MAX_TRIES and not _is_cycling(history):
            plan, violations = history[-1]
            proposed, candidates = self._next_plan(plan, violations)
            if not candidates:
                if self._only_the_user_can_help(plan, violations):
                    raise NoRepairFound(violations)
                self._dead_ends += history.pop()[1]
                if "job" in plan:
                    self._against_job += violations
                continue
            draft, outcome = self._draft(proposed), None
            if _fingerprint(draft) not in self._seen:
                self._seen.add(_fingerprint(draft))
                outcome, tries = self._dry_run_plan(proposed), tries + 1
            if outcome == []:
                return self._repaired_draft(self._remove_needless(proposed))
            unresolved = {violation_key(violation) for violation in outcome or violations}
            for violation, candidate in candidates:
                if violation_key(violation) in unresolved:
                    self._ineffective.add((violation_key(violation), repr(candidate)))
                    proposed |= {setting: Choice(value, violation, True) for setting, value in candidate.items()}
            if outcome:
                history.append((proposed, outcome))
        raise NoRepairFound(self._most_persistent([violation for _, step in history for violation in step]))

    def _dry_run_plan(self, plan: RepairPlan) -> list[Violation] | None:
        try:
            return self._dry_run(self._draft(plan))
        except DryRunUnsupported as error:
            if not any(choice.guessed for choice in plan.values()):
                error.repaired = self._repaired_draft(plan)
            raise

    def _passes(self, plan: RepairPlan) -> bool:
        try:
            return self._dry_run(self._draft(plan)) == []
        except DryRunUnsupported:
            return False

    def _draft(self, plan: RepairPlan) -> Draft:
        return apply_plan(self._base, {setting: choice.value for setting, choice in plan.items()})

    def _next_plan(
        self, plan: RepairPlan, violations: list[Violation]
    ) -> tuple[RepairPlan, list[tuple[Violation, Candidate]]]:
        """Add the next candidate for every topic that is named. Only when none is left, add a fallback guess."""
        refused, made = self._draft(plan), list[tuple[Violation, Candidate]]()
        for guessing in (False, True):
            for violation in violations:
                context = RepairContext(violation, refused, self._draft(plan), self._namespace_ids)
                for series in [fallback_guesses(context)] if guessing else proposals(context):
                    if step := self._next_candidate(plan, violation, series):
                        plan = step[0]
                        made.append((violation, step[1]))
                if guessing and made:
                    break
            if made:
                break
        return plan, made

    def _next_candidate(
        self, plan: RepairPlan, violation: Violation, series: Iterator[Candidate]
    ) -> tuple[RepairPlan, Candidate] | None:
        before = _fingerprint(self._draft(plan))
        for candidate in series:
            if (violation_key(violation), repr(candidate)) not in self._ineffective:
                changed = {
                    setting: value
                    for setting, value in candidate.items()
                    if setting not in plan or plan[setting].value != value
                }
                after = plan | {
                    setting: Choice(value, violation, isinstance(candidate, Guess))
                    for setting, value in changed.items()
                }
                if _fingerprint(self._draft(after)) != before:
                    return after, candidate
        return None

    def _only_the_user_can_help(self, plan: RepairPlan, violations: list[Violation]) -> bool:
        touched = {topic.name for choice in plan.values() if not choice.guessed for topic in topics(choice.cause)}
        return any(
            topic.name not in touched
            and (topic.name in USER_SUPPLIED_TOPICS or was_asked(topic, self._base, violation))
            for violation in violations
            for topic in topics(violation)
        )

    def _most_persistent(self, unfinished: list[Violation]) -> list[Violation]:
        """The violations that recurred most often, and those about the same fields, with which they may conflict."""
        unresolved = self._dead_ends + unfinished
        counts = collections.Counter(map(violation_key, unresolved))
        # The wording that is kept is the earliest in the history, which is about the pod nearest to the user's.
        distinct = {violation_key(violation): violation for violation in [*unfinished[::-1], *self._dead_ends]}
        worst = [violation for key, violation in distinct.items() if counts[key] == max(counts.values())]
        shared = {topic for violation in worst for topic in topics(violation)}
        related = [violation for violation in distinct.values() if shared & set(topics(violation))]
        one_each: dict[str, Violation] = {}
        for violation in [*worst, *related, *self._against_job[:1]]:
            one_each.setdefault(violation.rule, violation)
        return worst + [violation for violation in one_each.values() if violation not in worst]

    def _remove_needless(self, plan: RepairPlan) -> RepairPlan:
        """Remove each guess that the pod passes without. For the long-running pod of `run`, try every change."""
        removable = [setting for setting, choice in plan.items() if choice.guessed or self._base.purpose == "run"]
        removable.sort(key=lambda setting: setting.startswith("requests"))
        for setting in removable[:MAX_REMOVALS]:
            # A limit with no request would become the request, and /tmp stays writable under a read-only root.
            limit = plan.get(setting.replace("requests", "limits")) if setting.startswith("requests") else None
            if setting != "scratch" and not (limit and limit.value):
                smaller = {other: choice for other, choice in plan.items() if other != setting}
                same = _fingerprint(self._draft(smaller)) == _fingerprint(self._draft(plan))
                if same or self._passes(smaller):
                    plan = smaller
        return plan

    def _repaired_draft(self, plan: RepairPlan) -> RepairedDraft:
        draft = self._draft(plan)
        changes: dict[str, tuple[list[str], Violation]] = {}
        for setting, choice in plan.items():
            without = self._draft({other: each for other, each in plan.items() if other != setting})
            read_only = setting == "scratch" and "readOnlyRoot" in plan and self._base.purpose != "debug"
            if _fingerprint(without) != _fingerprint(draft) or (read_only and choice.value is None):
                words = describe(setting, choice.value)
                changes.setdefault(choice.cause.rule, ([], choice.cause))[0].append(words)
        return RepairedDraft(draft, [(", ".join(words), cause) for words, cause in changes.values()])
