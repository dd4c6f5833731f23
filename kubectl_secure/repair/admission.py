"""Send a pod to the API server as a dry-run, and search for a repair if it is refused.

The modules that read refusals are imported where they are used: most pods pass at once, and never need them.
"""

from collections.abc import Sequence

from kubectl_secure.api.client import Client
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.volumes import refuse_unchosen_regrouping
from kubectl_secure.repair.admitted import Admission, WriteRefused
from kubectl_secure.repair.submit import submit


def admit(client: Client, draft: Draft, *, repair: bool = True, refused: Sequence[WriteRefused] = ()) -> Admission:
    """`refused` holds the writes that were refused after their dry-run had passed. The search goes on from them."""
    if refused:
        from kubectl_secure.repair.negotiation import resume

        admission = resume(client, draft, refused)
    else:
        admission = _dry_run_and_repair(client, draft, repair)
    if draft.purpose != "debug":
        refuse_unchosen_regrouping(admission.returned, draft.accepted_fs_group)
    return admission


def _dry_run_and_repair(client: Client, draft: Draft, repair: bool) -> Admission:
    try:
        reply = submit(client, draft, dry_run=True)
    except ApiError as error:
        from kubectl_secure.repair.negotiation import negotiate

        return negotiate(client, draft, error, repair=repair)
    return Admission(draft, reply.body, reply.warnings)


def failure_for_write(error: ApiError, draft: Draft | None = None) -> Failure:
    """The failure to report for an error of a real write.

    Its text decides, since webhooks and ValidatingAdmissionPolicy refuse with codes that otherwise mean a bad request.
    """
    from kubectl_secure.refusals.parse import parse_refusal
    from kubectl_secure.repair.advice import refusal_failure
    from kubectl_secure.repair.remedies import read

    violations = parse_refusal(error.message, error.causes)
    if not violations:
        return error
    if violations[0].outage:
        return Unavailable(f"the server could not judge the pod: {violations[0].message}")
    if not draft:
        return Refused(error.message)
    return WriteRefused(refusal_failure(draft, [read(violation) for violation in violations]), draft, violations)
