"""Remember a failed call and an unanswered login, so that a caller that retries does not repeat them."""

import contextlib
import json
import time

from kubectl_secure.credentials.sources.base import LOG_IN, LoginNeeded
from kubectl_secure.credentials.store.files import lock_folder, write_private
from kubectl_secure.errors import Failure, Refused, Unavailable

# One kubectl command runs a failing plugin five times over.
_FAILURE_SECONDS = 5.0
_FAILURE_FIELDS = {"call", "at", "message", "hints", "refused"}
# The content of the marker of a login whose caller has neither a terminal nor a display, such as a cron job.
_HEADLESS = b"headless"


class Attempts:
    """For one record."""

    def __init__(self, record: str) -> None:
        self._failure_file = lock_folder() / f"{record}.failed"
        self._login_marker = lock_folder() / f"{record}.unanswered"

    def recent_failure(self, call_digest: str) -> Failure | None:
        """Only for the same call: one with a corrected flag or variable is tried at once."""
        try:
            last = json.loads(self._failure_file.read_bytes())
        except (OSError, ValueError):
            return None
        if not isinstance(last, dict) or set(last) != _FAILURE_FIELDS:
            return None
        if last["call"] != call_digest or not 0 <= time.time() - last["at"] < _FAILURE_SECONDS:
            return None
        failure_type = Refused if last["refused"] else Unavailable
        return failure_type(last["message"], *last["hints"])

    def record_failure(self, call_digest: str, failure: Failure) -> None:
        if failure.exit_code not in (Refused.exit_code, Unavailable.exit_code):
            return
        last = {
            "call": call_digest,
            "at": time.time(),
            "message": failure.message,
            "hints": failure.hints,
            "refused": isinstance(failure, Refused),
        }
        with contextlib.suppress(OSError):
            write_private(self._failure_file, json.dumps(last).encode())

    def begin_login(self, *, attended: bool, headless: bool) -> None:
        """Marked before the browser opens, so that a login whose caller is killed counts as unanswered too."""
        if not headless:
            self.cancel_headless_login()
        if self.has_unanswered_login and not attended:
            raise LoginNeeded("the last login was not completed, so no other is started in the background", LOG_IN)
        write_private(self._login_marker, _HEADLESS if headless else b"")

    def cancel_headless_login(self) -> None:
        """Probably nobody saw its address. If it is still waiting, it ends when it finds its marker gone."""
        with contextlib.suppress(FileNotFoundError):
            if self._login_marker.read_bytes() == _HEADLESS:
                self._login_marker.unlink()

    @property
    def has_unanswered_login(self) -> bool:
        return self._login_marker.exists()

    def clear(self) -> None:
        self._failure_file.unlink(missing_ok=True)
        self._login_marker.unlink(missing_ok=True)


def remove_old_failures() -> None:
    for path in lock_folder().glob("*.failed"):
        if abs(time.time() - path.stat().st_mtime) > _FAILURE_SECONDS:
            path.unlink(missing_ok=True)
