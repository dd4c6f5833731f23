"""Put a pod to the API server as a dry-run, and negotiate if it is refused."""

import time
from dataclasses import dataclass, field

from kubectl_secure.api.client import Client, Object, Reply
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.hardening import lost_confinement
from kubectl_secure.podspec.volumes import refuse_unchosen_regrouping, writable_storage
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.submission import submit
from kubectl_secure.terminal.console import console

# The modules that read refusals are imported where they are used: most pods pass at once, and never need them.

_OUTAGE_PAUSES = (0.5, 1.5)


@dataclass(frozen=True)
class Admission:
    """The draft to create, and the pod that the server would store for it."""

    draft: Draft
    returned: Object
    warnings: list[str]
    repairs: list[tuple[str, Violation]] = field(default_factory=list)


class _NoDryRun(Unavailable):
    def __init__(self, webhook: Violation) -> None:
        super().__init__(f"no verdict can be had without writing: {webhook.message}")
        self.webhook = webhook


def admit(client: Client, draft: Draft, *, repair: bool = True) -> Admission:
    admission = _negotiate(client, draft, repair)
    if draft.purpose != "debug":
        refuse_unchosen_regrouping(admission.returned, draft.accepted_fs_group)
    return admission


def verdict(error: ApiError, draft: Draft | None = None) -> Failure:
    """For a real write. Webhooks and ValidatingAdmissionPolicy refuse with codes that otherwise mean a bad request."""
    from kubectl_secure.refusals.parse import parse_refusal
    from kubectl_secure.repair.advice import refusal

    violations = parse_refusal(error.message, error.causes)
    if not violations:
        return error
    if violations[0].outage:
        return Unavailable(f"the server could not judge the pod: {violations[0].message}")
    return refusal(violations, draft, {}) if draft else Refused(error.message)


def _negotiate(client: Client, base: Draft, repair: bool) -> Admission:
    try:
        first = _dry_run(client, base)
    except _NoDryRun as error:
        return _unverified(client, error.webhook, base, [])
    if isinstance(first, Reply):
        return Admission(base, first.body, first.warnings)

    from kubectl_secure.repair.advice import refusal
    from kubectl_secure.repair.evidence import Evidence
    from kubectl_secure.repair.search import Negotiation, NoAgreement, Unjudged

    if not repair:
        raise refusal(first, base, {}, repair=False)
    evidence, passed = Evidence(client, base.namespace), list[Reply]()

    def judge(draft: Draft) -> list[Violation] | None:
        try:
            answer = _dry_run(client, draft)
        except _NoDryRun as error:
            raise Unjudged(error.webhook) from error
        except ApiError as error:
            if error.code in (400, 422):  # A field that this server does not know, or a size at odds with the user's.
                return None
            raise
        if not isinstance(answer, Reply):
            console.debug("refused by " + "; ".join(f"{each.rule}: {each.message}" for each in answer))
            return [evidence.enrich(violation) for violation in answer]
        if lost_confinement(base.pod, answer.body, base.container):
            return None
        passed.append(answer)
        return []

    try:
        agreement = Negotiation(base, judge, lambda: evidence.peers).run([evidence.enrich(each) for each in first])
    except NoAgreement as failure:
        raise refusal(failure.violations, base, evidence.peers if base.pod["spec"].get("volumes") else {}) from None
    except Unjudged as error:
        stated = error.agreement
        # What is left for the server to fill in is a guess too, since we could not see whether it does.
        if not stated or lost_confinement(base.pod, stated.draft.pod, base.container):
            no_verdict = _NoDryRun(error.webhook)
            no_verdict.hints += [f"only a guess could meet {each.rule}: {each.message}" for each in first]
            no_verdict.hints += refusal(first, base, {}).hints
            raise no_verdict from None
        return _unverified(client, error.webhook, stated.draft, stated.repairs)
    return Admission(agreement.draft, passed[-1].body, passed[-1].warnings, agreement.repairs)


def _dry_run(client: Client, draft: Draft) -> Reply | list[Violation]:
    """An outage is no verdict: the same pod is sent again. The client has already done that for a 5xx."""
    pauses = list(_OUTAGE_PAUSES)
    while True:
        try:
            return submit(client, draft, dry_run=True)
        except ApiError as error:
            from kubectl_secure.refusals.engines.webhook import NO_DRY_RUN
            from kubectl_secure.refusals.parse import parse_refusal

            violations = parse_refusal(error.message, error.causes)
            if not violations:
                raise
            if not violations[0].outage:
                return violations
            if NO_DRY_RUN in error.message:
                raise _NoDryRun(violations[0]) from error
            if error.code >= 500 or not pauses:
                raise verdict(error) from error
            time.sleep(pauses.pop(0))


def _unverified(client: Client, webhook: Violation, draft: Draft, repairs: list[tuple[str, Violation]]) -> Admission:
    """One real create is the only way to ask. It is not for what promised not to write, or cannot be undone."""
    error = _NoDryRun(webhook)
    if client.read_only or draft.purpose == "debug":
        raise error
    if writable_storage(draft.pod) and draft.accepted_fs_group is None:
        error.hints.append(
            "an fsGroup that policy adds would change the claim's files; mount it :ro, or pass --fs-group"
        )
        raise error
    console.warn(f"webhook {webhook.policy} does not support dry run, so the pod is created unchecked")
    return Admission(draft, draft.pod, [], repairs)
