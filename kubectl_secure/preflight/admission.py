"""Put a pod to the API server as a dry-run. The server is the only judge."""

from dataclasses import dataclass

from kubectl_secure.cluster.client import Client, Object, api_path
from kubectl_secure.cluster.status import ApiError
from kubectl_secure.errors import Failure, Refused
from kubectl_secure.policy.draft import Draft
from kubectl_secure.policy.volumes import refuse_unchosen_regrouping


@dataclass(frozen=True)
class Admission:
    """The draft that passed, and the pod that the server would store for it."""

    draft: Draft
    returned: Object
    warnings: list[str]


def admit(client: Client, draft: Draft) -> Admission:
    try:
        reply = client.write("POST", api_path("pods", draft.namespace), draft.pod, dry_run=True)
    except ApiError as error:
        raise verdict(error) from error
    refuse_unchosen_regrouping(draft.asked, reply.body)
    return Admission(draft, reply.body, reply.warnings)


def verdict(error: ApiError) -> Failure:
    """Webhooks and ValidatingAdmissionPolicy refuse with codes that otherwise mean a malformed request."""
    if "denied the request" in error.message or "ValidatingAdmissionPolicy" in error.message:
        return Refused(error.message)
    return error
