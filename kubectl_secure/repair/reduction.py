"""Once a pod has passed, take back the changes that it did not need, and move each guess toward our default."""

from collections.abc import Callable
from dataclasses import replace

from kubectl_secure.repair.attempts import Situation, split
from kubectl_secure.repair.fields.field import Basis
from kubectl_secure.repair.plan import Change, Plan, Slot, fingerprint, in_order, without
from kubectl_secure.repair.remedies import read
from kubectl_secure.repair.trials import Answer, Trials

MAX_REDUCTION = 60
# A longer list of better values is sampled, and then searched between two of the samples.
_MAX_AT_ONCE = 5


class Reduction:
    def __init__(
        self, trials: Trials, situation: Situation, passes: Callable[[Plan, Answer], bool], width: int
    ) -> None:
        self._trials = trials
        self._situation = situation
        self._passes = passes
        self._width = width
        self._last_dry_run = trials.dry_runs + MAX_REDUCTION

    def run(self, plan: Plan) -> Plan:
        plan = self._without_idle_changes(plan)
        is_workload = self._trials.base.purpose == "workload"
        if is_workload:
            # Only these are ever written. The rest serve to reach the next refusal.
            return self._take_back(plan, lambda change: change.field.fix_writes)
        plan = self._take_back(plan, lambda change: change.needs_user)
        if any(change.needs_user for change in plan.values()):
            return plan
        plan = self._take_back(plan, lambda _: True)
        for change in in_order(plan.values()):
            if change.basis is Basis.GUESS:
                plan = self._improve(plan, change)
        return self._without_idle_changes(plan)

    def _without_idle_changes(self, plan: Plan) -> Plan:
        whole = fingerprint(self._trials.draft(plan))
        for change in in_order(plan.values()):
            smaller = without(plan, [change.slot])
            if change.may_be_needless and fingerprint(self._trials.draft(smaller)) == whole:
                plan = smaller
        return plan

    def _take_back(self, plan: Plan, selects: Callable[[Change], bool]) -> Plan:
        """Try the plan without each of a few parts, side by side. A part that is needed is split further."""
        parts = split([each.slot for each in in_order(plan.values()) if each.may_be_needless and selects(each)])
        while parts and self._has_room(2 * self._width):
            tried, parts, needless = parts[: 2 * self._width], parts[2 * self._width :], []
            smaller_plans = [without(plan, part) for part in tried]
            answers = self._trials.ask(smaller_plans)
            for part, smaller, answer in zip(tried, smaller_plans, answers, strict=True):
                if self._passes(smaller, answer):
                    needless.append(part)
                elif len(part) > 1:
                    parts += _split_by_refusal(part, answer)
                else:
                    plan = plan | {part[0]: _with_true_cause(plan[part[0]], answer)}
            # Each may be needless only while another stays, as with a rule that wants any one probe.
            for taken in (needless, needless[:-1], needless[:1]):
                slots: list[Slot] = [slot for part in taken for slot in part]
                if len(taken) <= 1 or self._all_pass([without(plan, slots)])[0]:
                    plan = without(plan, slots)
                    parts += needless[len(taken) :]
                    break
        return plan

    def _improve(self, plan: Plan, change: Change) -> Plan:
        own = change.cause.alternatives[0].get(change.field, [])
        question = replace(self._situation, plan=plan).question(change.cause, change.field, own)
        values = change.field.better_values(question, change.value)
        while values and self._has_room(self._width):
            stride = 1 if len(values) <= _MAX_AT_ONCE else -(-len(values) // self._width)
            tried = values[::stride][: self._width]
            plans = [plan | {change.slot: replace(change, value=value)} for value in tried]
            results = self._all_pass(plans)
            if True not in results:
                values = values[(len(tried) - 1) * stride + 1 :]
                continue
            best = results.index(True)
            plan = plans[best]
            values = values[(best - 1) * stride + 1 : best * stride] if best else []
        return plan

    def _has_room(self, dry_runs: int) -> bool:
        return self._trials.dry_runs + dry_runs + 2 <= self._last_dry_run

    def _all_pass(self, plans: list[Plan]) -> list[bool]:
        return [self._passes(plan, answer) for plan, answer in zip(plans, self._trials.ask(plans), strict=True)]


def _split_by_refusal(part: list[Slot], answer: Answer) -> list[list[Slot]]:
    """The pod was refused without this part. The refusal may name the changes in it that are needed."""
    refusals = [read(violation) for violation in answer.violations]
    named = [slot for slot in part if any(slot[0] in refusal.reported for refusal in refusals)]
    if 0 < len(named) < len(part):
        return [named, [slot for slot in part if slot not in named]]
    return split(part, 3)


def _with_true_cause(change: Change, answer: Answer) -> Change:
    """A guess that was made for one rule may turn out to be what another asks for."""
    rules = [violation.rule for violation in answer.violations]
    if not rules or change.cause.violation.rule in rules:
        return change
    cause = read(answer.violations[0])
    is_named = change.field in cause.reported and not change.field.units
    return replace(change, cause=cause, basis=max(change.basis, Basis.DEFAULT) if is_named else change.basis)
