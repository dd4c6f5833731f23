"""Remember what went wrong last time, so that a caller that repeats itself does not repeat the harm."""

import contextlib
import json
import time

from kubectl_secure.credentials.files import write_private
from kubectl_secure.credentials.source import LoginNeeded
from kubectl_secure.credentials.store import lock_folder
from kubectl_secure.errors import Failure, Refused, Unavailable

# One kubectl command runs a failing plugin five times over.
FAILURE_SECONDS = 5.0
LOG_IN = "log in with: kubectl secure auth login"
# In the mark of a login whose caller has neither a terminal nor a display, such as a cron job.
_HEADLESS = b"headless"


class Attempts:
    def __init__(self, record: str) -> None:
        self._failure = lock_folder() / f"{record}.failed"
        self._unanswered = lock_folder() / f"{record}.unanswered"

    def recent_failure(self, call: str) -> Failure | None:
        """Only for the same call: one with a corrected flag or variable deserves a try of its own."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            last = json.loads(self._failure.read_bytes())
            if last["call"] == call and 0 <= time.time() - last["at"] < FAILURE_SECONDS:
                return (Refused if last["refused"] else Unavailable)(last["message"], *last["hints"])
        return None

    def failed(self, call: str, failure: Failure) -> None:
        if failure.exit_code in (Refused.exit_code, Unavailable.exit_code):
            last = {"call": call, "at": time.time(), "message": failure.message, "hints": failure.hints}
            with contextlib.suppress(OSError):
                write_private(self._failure, json.dumps(last | {"refused": isinstance(failure, Refused)}).encode())

    def begin_login(self, *, attended: bool, headless: bool) -> None:
        """Marked before the browser opens, so that a login whose caller is killed counts as unanswered too."""
        if not headless:
            self.cancel_headless_login()
        if self.unanswered and not attended:
            raise LoginNeeded("the last login was not completed, so no other is started in the background", LOG_IN)
        write_private(self._unanswered, _HEADLESS if headless else b"")

    def cancel_headless_login(self) -> None:
        """Probably nobody saw its address. If it is still waiting, it ends when it finds its mark gone."""
        with contextlib.suppress(FileNotFoundError):
            if self._unanswered.read_bytes() == _HEADLESS:
                self._unanswered.unlink()

    @property
    def unanswered(self) -> bool:
        return self._unanswered.exists()

    def clear(self) -> None:
        for path in (self._failure, self._unanswered):
            path.unlink(missing_ok=True)


def remove_old_failures() -> None:
    for path in lock_folder().glob("*.failed"):
        if abs(time.time() - path.stat().st_mtime) > FAILURE_SECONDS:
            path.unlink(missing_ok=True)
