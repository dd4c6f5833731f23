"""Take back the changes that a pod did not need, and move each guess toward our default."""

from collections.abc import Callable
from dataclasses import replace

from kubectl_secure.repair.attempts import Situation, split
from kubectl_secure.repair.fields.field import Basis, Question
from kubectl_secure.repair.plan import Change, Plan, Slot, fingerprint, in_order, is_advice, without
from kubectl_secure.repair.remedies import read
from kubectl_secure.repair.trials import Answer, Trials

# For one whole search.
MAX_REDUCTION = 90
# Of those, so many are kept for checking the four IDs.
_RESERVED = 8
# A longer list of better values is sampled, and then searched between two of the samples.
_MAX_AT_ONCE = 5

# Whether the answer to a smaller plan is as good as that to the whole.
IsAsGood = Callable[[Plan, Answer], bool]


class Reduction:
    def __init__(self, trials: Trials, width: int) -> None:
        self._trials = trials
        self._width = width
        self.dry_runs = 0

    def finish(self, plan: Plan, is_as_good: IsAsGood, situation: Situation) -> Plan:
        """For a plan with which the pod has passed."""
        # A guess that was needed to reach some refusal may have done no more than cause it.
        plan = {
            slot: replace(each, may_be_needless=True) if each.basis is Basis.GUESS else each
            for slot, each in plan.items()
        }
        if self._trials.base.purpose == "workload":
            # Only these are ever written. The rest serve to reach the next refusal.
            return self.take_back(plan, is_as_good, lambda change: change.field.fix_writes)
        plan = self.take_back(plan, is_as_good, lambda change: change.needs_user)
        if not is_advice(plan.values()):
            plan = self.take_back(plan, is_as_good, lambda _: True)
        for change in in_order(plan.values()):
            if change.basis is Basis.STATED and not change.needs_user:
                plan = self._check_stated(plan, change.slot, is_as_good, situation)
        for change in in_order(plan.values()):
            if change.basis is Basis.GUESS and change.needs_user == is_advice(plan.values()):
                plan = self._improve(plan, change.slot, is_as_good, situation)
        return plan

    def _check_stated(self, plan: Plan, slot: Slot, is_as_good: IsAsGood, situation: Situation) -> Plan:
        change = plan[slot]
        values = change.field.neighbours(_question(plan, change, situation), change.value)
        plans = [plan | {slot: replace(change, value=value)} for value in values]
        if plans and all(map(is_as_good, plans, self._ask(plans))):
            return plan | {slot: replace(change, basis=Basis.GUESS, needs_user=True)}
        return plan

    def take_back(self, plan: Plan, is_as_good: IsAsGood, selects: Callable[[Change], bool]) -> Plan:
        """Try the plan without each of a few parts, side by side. A part that is needed is split further."""
        plan = self._without_idle_changes(plan)
        parts = split([each.slot for each in in_order(plan.values()) if each.may_be_needless and selects(each)])
        while parts and self._has_room(2 * self._width + 2):
            tried, parts, needless = parts[: 2 * self._width], parts[2 * self._width :], []
            smaller_plans = [without(plan, part) for part in tried]
            for part, smaller, answer in zip(tried, smaller_plans, self._ask(smaller_plans), strict=True):
                if is_as_good(smaller, answer):
                    needless.append(part)
                elif len(part) > 1:
                    parts += _split_by_refusal(part, answer)
                else:
                    plan = plan | {part[0]: _as_needed(plan[part[0]], answer)}
            # Each may be needless only while another stays, as with a rule that wants any one probe.
            for taken in (needless, needless[:-1], needless[:1]):
                smaller = without(plan, [slot for part in taken for slot in part])
                if len(taken) <= 1 or is_as_good(smaller, self._ask([smaller])[0]):
                    plan = smaller
                    parts += needless[len(taken) :]
                    break
        return plan

    def _without_idle_changes(self, plan: Plan) -> Plan:
        """Those that make no difference need no dry-run. One that is idle only beside another may be the smaller."""
        unchanged, whole = self._fingerprint({}), self._fingerprint(plan)
        for change in in_order(plan.values()):
            if change.may_be_needless and self._fingerprint({change.slot: change}) == unchanged:
                smaller = without(plan, [change.slot])
                plan = smaller if self._fingerprint(smaller) == whole else plan
        return plan

    def _improve(self, plan: Plan, slot: Slot, is_as_good: IsAsGood, situation: Situation) -> Plan:
        change = plan[slot]
        values = change.field.better_values(_question(plan, change, situation), change.value)
        while values and self._has_room(self._width):
            stride = 1 if len(values) <= _MAX_AT_ONCE else -(-len(values) // self._width)
            tried = values[::stride][: self._width]
            plans = [plan | {slot: replace(change, value=value)} for value in tried]
            results = list(map(is_as_good, plans, self._ask(plans)))
            if True not in results:
                values = values[(len(tried) - 1) * stride + 1 :]
                continue
            best = results.index(True)
            plan = plans[best]
            values = values[(best - 1) * stride + 1 : best * stride] if best else []
        # The new value may have better ones of its own.
        return plan if plan[slot] is change else self._improve(plan, slot, is_as_good, situation)

    def _fingerprint(self, plan: Plan) -> str:
        return fingerprint(self._trials.draft(plan))

    def _has_room(self, dry_runs: int) -> bool:
        return self.dry_runs + dry_runs <= MAX_REDUCTION - _RESERVED

    def _ask(self, plans: list[Plan]) -> list[Answer]:
        before = self._trials.dry_runs
        answers = self._trials.ask(plans)
        self.dry_runs += self._trials.dry_runs - before
        return answers


def _question(plan: Plan, change: Change, situation: Situation) -> Question:
    own = change.cause.alternatives[0].get(change.field, [])
    return replace(situation, plan=plan).question(change.cause, change.field, own)


def _split_by_refusal(part: list[Slot], answer: Answer) -> list[list[Slot]]:
    """The pod was refused without this part. The refusal may name the changes in it that are needed."""
    refusals = [read(violation) for violation in answer.violations]
    named = [slot for slot in part if any(slot[0] in refusal.reported for refusal in refusals)]
    if 0 < len(named) < len(part):
        return [named, [slot for slot in part if slot not in named]]
    return split(part, 3)


def _as_needed(change: Change, answer: Answer) -> Change:
    """A guess that was made for one rule may turn out to be what another asks for."""
    change = replace(change, may_be_needless=False)
    rules = [violation.rule for violation in answer.violations]
    if not rules or change.cause.violation.rule in rules:
        return change
    cause = read(answer.violations[0])
    is_named = change.field in cause.reported and not change.field.units
    return replace(change, cause=cause, basis=max(change.basis, Basis.DEFAULT) if is_named else change.basis)
