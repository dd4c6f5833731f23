"""The errors of a request: the API server's Status responses, and replies that never came."""

import json
from typing import Any

from kubectl_secure.errors import Failure, Refused, Unavailable, UsageError


class ApiError(Failure):
    """An HTTP error. `from_server` is false when the body is not a Status, as with a proxy's error page."""

    def __init__(self, code: int, body: bytes) -> None:
        status = _status(body)
        self.code = code
        self.from_server = bool(status)
        self.reason = str(status.get("reason") or "")
        causes = (status.get("details") or {}).get("causes") or []
        self.causes = [str(cause["message"]) for cause in causes if cause.get("message")]
        text = " ".join(body[:200].decode(errors="replace").split())
        super().__init__(str(status.get("message") or f"the server answered HTTP {code} {text}".strip()))

        kind: type[Failure] = Unavailable
        if code in (401, 403):
            kind = Refused
        elif self.from_server and code in (400, 404, 409, 422):
            kind = UsageError
        self.exit_code = kind.exit_code
        self.outcome = kind.outcome
        if self.message == "Unauthorized":
            self.message = "the cluster does not accept your credential (HTTP 401)"
            self.hints = ["log in again, or choose another --context or --user"]

    @classmethod
    def relayed(cls, code: int, message: str) -> "ApiError":
        """An error that a controller met, and passed on in an event."""
        return cls(code, json.dumps({"kind": "Status", "message": message}).encode())

    @property
    def is_forbidden_or_absent(self) -> bool:
        """For optional information, both 403 and 404 mean that it is unknown."""
        return self.code in (403, 404)

    @property
    def is_denial(self) -> bool:
        """A webhook chooses its own code, so even a 500 can be a denial."""
        return "denied the request" in self.message


class ReplyLost(Unavailable):
    """The request may have reached the server, and no answer came back."""


def _status(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except ValueError:
        return {}
    return document if isinstance(document, dict) and document.get("kind") == "Status" else {}
