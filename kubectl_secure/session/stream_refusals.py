"""A policy or the authorizer that refuses an exec or an attach.

The API server asks both before it looks for the pod or calls the node, so such an answer proves that nothing ran.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from kubectl_secure.api.client import Client
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.stream_interface import StreamEnded, StreamRequest
from kubectl_secure.api.streams import is_container_missing, send_without_upgrade
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.rbac.permissions import may_stream

# The modules that read refusals are imported where they are used, since most sessions meet none.
if TYPE_CHECKING:
    from kubectl_secure.refusals.violation import Violation


class StreamRefused(Refused):
    def __init__(self, verb: str, violation: "Violation") -> None:
        super().__init__(f"{verb} is refused by {violation.rule}: {violation.message or 'no reason given'}")
        self.violation = violation


def refusal_in(error: ApiError | StreamEnded, verb: str) -> StreamRefused | Unavailable | None:
    """For an error that came before any sign of the command. An engine's own failure is Unavailable."""
    if isinstance(error, ApiError):
        is_servers_answer = error.from_server and error.code not in (502, 504)
    else:
        is_servers_answer = error.relayed and error.exit_code is None and not error.cut
    # A container that is not there yet is the usual answer to a first try.
    if not is_servers_answer or (is_container_missing(error.message) and "denied" not in error.message):
        return None
    from kubectl_secure.refusals.parse import parse_refusal

    violations = parse_refusal(error.message, error.causes if isinstance(error, ApiError) else ())
    for violation in violations:
        if not (violation.outage or violation.policy_error):
            return StreamRefused(verb, violation)
    if violations:
        return Unavailable(f"{violations[0].rule} could not judge the {verb}: {violations[0].message}")
    return None


def missing_permission(verb: str) -> StreamRefused:
    """For where an access review has said no."""
    from kubectl_secure.refusals.violation import Violation

    return StreamRefused(verb, Violation("rbac", "", f"you may not create pods/{verb}"))


@dataclass(frozen=True)
class StreamVerdict:
    refusal: Refused | None = None
    # Why there is no verdict, if there is none.
    doubt: str = ""


def ask_about_stream(client: Client, request: StreamRequest, *, ask_admission: bool = True) -> StreamVerdict:
    """Whether the authorizer and admission would let the request through. It starts nothing, and needs no pod."""
    if not may_stream(client, request.verb, request.namespace, request.pod):
        return StreamVerdict(missing_permission(request.verb))
    if not ask_admission:
        return StreamVerdict(doubt="admission was not asked")
    doubt = ""
    # A role may have only one of `get` and `create`.
    for method in ("GET", "POST"):
        try:
            send_without_upgrade(client, method, request)
        except ApiError as error:
            refusal = refusal_in(error, request.verb)
            doubt = (refusal or error).message
            if isinstance(refusal, StreamRefused):
                if refusal.violation.engine == "rbac":
                    continue
                return StreamVerdict(refusal)
            if _passed_admission(error, request):
                return StreamVerdict()
        except Failure as error:
            doubt = error.message
        break
    return StreamVerdict(doubt=doubt or "the server's answer does not say")


def _passed_admission(error: ApiError, request: StreamRequest) -> bool:
    return error.from_server and error.message in (f'pods "{request.pod}" not found', "Upgrade request required")
