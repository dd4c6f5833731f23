"""Send a pod to the API server as a dry-run, and search for a repair if it is refused.

The modules that read refusals are imported where they are used: most pods pass at once, and never need them.
"""

from collections.abc import Sequence

from kubectl_secure.api.client import Client
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.volumes import refuse_unchosen_regrouping
from kubectl_secure.repair.admitted import Admission
from kubectl_secure.repair.submit import submit


class WriteRefused(Refused):
    """A policy refused the real write of a draft, so nothing was created."""

    def __init__(self, failure: Failure, draft: Draft, error: ApiError) -> None:
        super().__init__(failure.message, *failure.hints)
        self.exit_code, self.outcome = failure.exit_code, failure.outcome
        self.failure = failure
        self.draft = draft
        self.error = error


def admit(client: Client, draft: Draft, *, repair: bool = True, refused: Sequence[WriteRefused] = ()) -> Admission:
    """`refused` holds the writes that were refused after their dry-run had passed. The search goes on from them."""
    first_error = None
    admission = None
    if not refused:
        try:
            reply = submit(client, draft, dry_run=True)
            admission = Admission(draft, reply.body, reply.warnings)
        except ApiError as error:
            first_error = error
    if admission is None:
        from kubectl_secure.repair.negotiation import negotiate

        known = [(draft, first_error)] if first_error else [(each.draft, each.error) for each in refused]
        admission = negotiate(client, draft, known, repair=repair)
    if draft.purpose != "debug":
        refuse_unchosen_regrouping(admission.returned, draft.accepted_fs_group)
    return admission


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
    return WriteRefused(refusal_failure(draft, [read(violation) for violation in violations]), draft, error)
