"""Run the search against a cluster for the pod of `shell`, `run` or `exec`, and say what came of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.retry import attempts
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.podspec.draft import Draft, lost_confinement
from kubectl_secure.podspec.volumes import writable_storage
from kubectl_secure.refusals.engines.webhook import NO_DRY_RUN
from kubectl_secure.refusals.parse import parse_refusal
from kubectl_secure.refusals.requirement import Relation, Requirement, only
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair import remedies
from kubectl_secure.repair.admitted import Admission, WriteRefused
from kubectl_secure.repair.advice import refusal_failure
from kubectl_secure.repair.editor import Level
from kubectl_secure.repair.evidence import Evidence
from kubectl_secure.repair.fields.field import Basis, Field
from kubectl_secure.repair.fields.lifecycle import JOB
from kubectl_secure.repair.plan import Change, Plan, apply_changes, fingerprint, in_order, without
from kubectl_secure.repair.search import Outcome, Search
from kubectl_secure.repair.submit import submit
from kubectl_secure.repair.trials import Answer, Trials
from kubectl_secure.terminal.console import console

_ONE_LEVEL = {Level.POD: " on the pod alone", Level.CONTAINERS: " on the container alone"}
_OUTAGE_PAUSES = (0.5, 1.5)


def negotiate(client: Client, base: Draft, error: ApiError, *, repair: bool) -> Admission:
    """`error` is the server's answer to a dry-run of the base draft."""
    first = _dry_run(client, base, error)
    if first == Answer():
        raise error  # The user's own pod is invalid.
    if first.violations and not repair:
        raise refusal_failure(base, [remedies.read(violation) for violation in first.violations], repair=False)
    trials = Trials(base, partial(_send_side_by_side, client))
    trials.remember(base, first)
    return _admission(client, trials, _search(client, trials))


def resume(client: Client, base: Draft, refused: Sequence[WriteRefused]) -> Admission:
    """Search again, knowing that these drafts are refused whatever their dry-run says."""
    trials = Trials(base, partial(_send_side_by_side, client))
    for write in refused:
        trials.remember(write.draft, Answer(violations=write.violations))
    last = refused[-1]
    is_hidden_from_dry_runs = _dry_run(client, last.draft).stored is not None
    outcome = _search(client, trials)
    # If a rule judges only real writes, no dry-run can tell a right guess from a wrong one.
    made_for_it = [change for change in outcome.plan.values() if change.cause.violation in last.violations]
    if is_hidden_from_dry_runs and any(change.basis is Basis.GUESS or change.needs_user for change in made_for_it):
        raise last.failure
    return _admission(client, trials, outcome)


def _search(client: Client, trials: Trials) -> Outcome:
    [first] = trials.ask([{}])
    if first.failure:
        raise first.failure
    if not first.violations:
        return Outcome({}, first)
    evidence = Evidence(client, trials.base.namespace)
    outcome = Search(trials, evidence.read, evidence).run()
    console.debug(f"the search took {trials.dry_runs + 1} dry-runs in {trials.round_trips + 1} round trips")
    return outcome


def _admission(client: Client, trials: Trials, outcome: Outcome) -> Admission:
    base = trials.base
    if outcome.blockers or outcome.advice:
        raise refusal_failure(base, outcome.blockers, outcome.plan)
    draft = trials.draft(outcome.plan)
    repairs = _describe(base, outcome.plan)
    if outcome.answer.unsupported:
        _refuse_unjudged_guess(base, draft, outcome, outcome.answer.unsupported)
        return _admit_without_dry_run(client, outcome.answer.unsupported, draft, repairs)
    if outcome.answer.stored is None:
        raise Unavailable("the server admitted the pod, and then found it invalid")
    return Admission(draft, outcome.answer.stored, outcome.answer.warnings, repairs)


def _send_side_by_side(client: Client, drafts: Sequence[Draft]) -> list[Answer]:
    others = [Background(partial(_dry_run, client, draft)) for draft in drafts[1:]]
    return [_dry_run(client, drafts[0]), *(each.result() for each in others)]


def _dry_run(client: Client, draft: Draft, error: ApiError | None = None) -> Answer:
    """If admission fails to evaluate the pod, the same pod is sent again. `error` is the answer to a first request."""
    for is_last in attempts(*_OUTAGE_PAUSES):
        try:
            if not error:
                reply = submit(client, draft, dry_run=True)
                return Answer(reply.body, reply.warnings)
        except ApiError as new_error:
            error = new_error
        except Failure as failure:
            return Answer(failure=failure)
        violations = parse_refusal(error.message, error.causes)
        if not violations:
            # A field that this server does not know, sizes that conflict, or a name of something that does not exist.
            return Answer() if error.from_server and error.code in (400, 403, 404, 422) else Answer(failure=error)
        if not violations[0].outage:
            console.debug("refused by " + "; ".join(f"{each.rule}: {each.message}" for each in violations))
            return Answer(violations=[_about_job(each) if draft.via_job else each for each in violations])
        if NO_DRY_RUN in error.message:
            return Answer(unsupported=violations[0])
        # The client has already retried a 5xx.
        if is_last or error.code >= 500:
            break
        error = None
    return Answer(failure=Unavailable(f"the server could not judge the pod: {violations[0].message}"))


def _about_job(violation: Violation) -> Violation:
    """The user may create pods, or we would not have come this far. So what they may not create is the Job."""
    if violation.engine != "rbac":
        return violation
    return replace(violation, requirements=only(Requirement(JOB.paths[0], Relation.ABSENT)))


def _describe(base: Draft, plan: Plan) -> list[tuple[str, Violation]]:
    """A line for each rule, with the changes that were made for it."""
    draft = apply_changes(base, plan.values())
    whole = fingerprint(draft)
    by_rule: dict[str, list[Change]] = {}
    for change in in_order(plan.values()):
        has_effect = fingerprint(apply_changes(base, without(plan, [change.slot]).values())) != whole
        if has_effect or change.replaced:
            by_rule.setdefault(change.cause.violation.rule, []).append(change)
    lines = []
    for changes in by_rule.values():
        known = _in_words([change for change in changes if change.basis is not Basis.GUESS], draft)
        guessed = _in_words([change for change in changes if change.basis is Basis.GUESS], draft)
        line = "; ".join(filter(None, (known, guessed and f"as a guess, {guessed}")))
        lines.append((line, changes[0].cause.violation))
    return lines


def _in_words(changes: list[Change], draft: Draft) -> str:
    words = []
    for change in _with_keys_together(changes):
        text = change.field.describe(change.value, draft) if change.field.describe else ""
        words += [text + _ONE_LEVEL.get(change.level, "")] if text else []
    return ", ".join(words)


def _with_keys_together(changes: list[Change]) -> list[Change]:
    by_field: dict[Field, Change] = {}
    for change in changes:
        earlier = by_field.get(change.field)
        by_field[change.field] = replace(change, value=earlier.value | change.value) if earlier else change
    return list(by_field.values())


def _no_verdict(webhook: Violation) -> Unavailable:
    return Unavailable(f"no verdict can be had without writing: {webhook.message}")


def _refuse_unjudged_guess(base: Draft, draft: Draft, outcome: Outcome, webhook: Violation) -> None:
    """What is left for the server to fill in is a guess too, since we could not see whether it does."""
    has_guess = any(change.basis is Basis.GUESS for change in outcome.plan.values())
    if has_guess or lost_confinement(base, draft.pod, draft.container):
        causes = list(dict.fromkeys(change.cause for change in outcome.plan.values()))
        failure = _no_verdict(webhook)
        failure.hints += [f"only a guess could meet {each.violation.rule}: {each.violation.message}" for each in causes]
        failure.hints += refusal_failure(base, causes).hints
        raise failure


def _admit_without_dry_run(
    client: Client, webhook: Violation, draft: Draft, repairs: list[tuple[str, Violation]]
) -> Admission:
    """Let the real create decide, unless the command must not write or its effects cannot be undone."""
    error = _no_verdict(webhook)
    if client.read_only or draft.purpose == "debug":
        raise error
    if writable_storage(draft.pod) and draft.accepted_fs_group is None:
        error.hints.append(
            "an fsGroup that policy adds would change the claim's files; mount it :ro, or pass --fs-group"
        )
        raise error
    console.warn(f"webhook {webhook.policy} does not support dry run, so the pod is created unchecked")
    return Admission(draft, draft.pod, [], repairs, is_judged=False)
