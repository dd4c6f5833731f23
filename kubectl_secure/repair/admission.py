"""Send a pod to the API server as a dry-run, and search for a repair if it is refused."""

from dataclasses import dataclass, field

from kubectl_secure.api.client import Client, Reply, api_path
from kubectl_secure.api.retry import attempts
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec.controllers import pod_of
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.hardening import lost_confinement
from kubectl_secure.podspec.job import job_for
from kubectl_secure.podspec.volumes import refuse_unchosen_regrouping, writable_storage
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.terminal.console import console


def submit(client: Client, draft: Draft, *, dry_run: bool, manager: str = "kubectl-secure") -> Reply:
    """A dry-run answers with the pod. A real write answers with the object written, which may be the Job."""
    if draft.purpose == "debug":
        # The UID makes the patch fail if another pod has taken the name.
        patch = {"metadata": {"uid": draft.pod["metadata"]["uid"]}, "spec": {"ephemeralContainers": [draft.main]}}
        path = api_path("pods/ephemeralcontainers", draft.namespace, draft.name)
        return client.write("PATCH", path, patch, dry_run=dry_run, manager=manager)
    pods = api_path("pods", draft.namespace)
    if not draft.via_job:
        return client.write("POST", pods, draft.pod, dry_run=dry_run, manager=manager)
    jobs = api_path("jobs", draft.namespace, api="batch/v1")
    job = client.write("POST", jobs, job_for(draft.pod), dry_run=dry_run, manager=manager)
    if not dry_run:
        return job
    # A Job passes even when its pod will be refused.
    pod = client.write("POST", pods, pod_of(job.body, draft.namespace), dry_run=True, manager=manager)
    return Reply(pod.body, list(dict.fromkeys(job.warnings + pod.warnings)))


# The modules that read refusals are imported where they are used: most pods pass at once, and never need them.

_OUTAGE_PAUSES = (0.5, 1.5)


@dataclass(frozen=True)
class Admission:
    """The draft to create, and the pod that the server would store for it."""

    draft: Draft
    returned: Object
    warnings: list[str]
    # Each change in words, with the violation that it repairs.
    repairs: list[tuple[str, Violation]] = field(default_factory=list)


class _NoVerdict(Unavailable):
    def __init__(self, webhook: Violation) -> None:
        super().__init__(f"no verdict can be had without writing: {webhook.message}")
        self.webhook = webhook


def admit(client: Client, draft: Draft, *, repair: bool = True) -> Admission:
    admission = _dry_run_and_repair(client, draft, repair)
    if draft.purpose != "debug":
        refuse_unchosen_regrouping(admission.returned, draft.accepted_fs_group)
    return admission


def failure_for_write(error: ApiError, draft: Draft | None = None) -> Failure:
    """The failure to report for an error of a real write.

    Its text decides, since webhooks and ValidatingAdmissionPolicy refuse with codes that otherwise mean a bad request.
    """
    from kubectl_secure.refusals.parse import parse_refusal
    from kubectl_secure.repair.advice import refusal

    violations = parse_refusal(error.message, error.causes)
    if not violations:
        return error
    if violations[0].outage:
        return Unavailable(f"the server could not judge the pod: {violations[0].message}")
    return refusal(violations, draft, {}) if draft else Refused(error.message)


def _dry_run_and_repair(client: Client, base: Draft, repair: bool) -> Admission:
    try:
        first = _dry_run(client, base)
    except _NoVerdict as error:
        return _admit_without_dry_run(client, error.webhook, base, [])
    if isinstance(first, Reply):
        return Admission(base, first.body, first.warnings)

    from kubectl_secure.repair.advice import refusal
    from kubectl_secure.repair.evidence import Evidence
    from kubectl_secure.repair.search import DryRunUnsupported, NoRepairFound, RepairSearch

    if not repair:
        raise refusal(first, base, {}, repair=False)
    evidence = Evidence(client, base.namespace)
    admitted_replies: list[Reply] = []

    def dry_run(draft: Draft) -> list[Violation] | None:
        try:
            outcome = _dry_run(client, draft)
        except _NoVerdict as error:
            raise DryRunUnsupported(error.webhook) from error
        except ApiError as error:
            # The repair set a field that this server does not know, or a size that conflicts with the user's.
            if error.code in (400, 422):
                return None
            raise
        if not isinstance(outcome, Reply):
            console.debug("refused by " + "; ".join(f"{each.rule}: {each.message}" for each in outcome))
            return [evidence.enrich(violation) for violation in outcome]
        if lost_confinement(base.pod, outcome.body, base.container):
            return None
        admitted_replies.append(outcome)
        return []

    search = RepairSearch(base, dry_run, lambda: evidence.namespace_ids)
    try:
        repaired = search.run([evidence.enrich(violation) for violation in first])
    except NoRepairFound as failure:
        # The other pods' IDs appear only in advice about volumes, and reading them costs a request.
        namespace_ids = evidence.namespace_ids if base.pod["spec"].get("volumes") else {}
        raise refusal(failure.violations, base, namespace_ids) from None
    except DryRunUnsupported as error:
        stated = error.repaired
        # What is left for the server to fill in is a guess too, since we could not see whether it does.
        if not stated or lost_confinement(base.pod, stated.draft.pod, base.container):
            no_verdict = _NoVerdict(error.webhook)
            no_verdict.hints += [f"only a guess could meet {each.rule}: {each.message}" for each in first]
            no_verdict.hints += refusal(first, base, {}).hints
            raise no_verdict from None
        return _admit_without_dry_run(client, error.webhook, stated.draft, stated.repairs)
    reply = admitted_replies[-1]
    return Admission(repaired.draft, reply.body, reply.warnings, repaired.repairs)


def _dry_run(client: Client, draft: Draft) -> Reply | list[Violation]:
    """If admission fails to evaluate the pod, the same pod is sent again."""
    for is_last in attempts(*_OUTAGE_PAUSES):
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
                raise _NoVerdict(violations[0]) from error
            # The client has already retried a 5xx.
            if is_last or error.code >= 500:
                raise failure_for_write(error) from error
    raise AssertionError("the last attempt returns or raises")


def _admit_without_dry_run(
    client: Client, webhook: Violation, draft: Draft, repairs: list[tuple[str, Violation]]
) -> Admission:
    """Let the real create decide, unless the command must not write or its effects cannot be undone."""
    error = _NoVerdict(webhook)
    if client.read_only or draft.purpose == "debug":
        raise error
    if writable_storage(draft.pod) and draft.accepted_fs_group is None:
        error.hints.append(
            "an fsGroup that policy adds would change the claim's files; mount it :ro, or pass --fs-group"
        )
        raise error
    console.warn(f"webhook {webhook.policy} does not support dry run, so the pod is created unchecked")
    return Admission(draft, draft.pod, [], repairs)
