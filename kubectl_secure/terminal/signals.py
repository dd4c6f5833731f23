"""Turn signals and `--timeout` into one exception in the main thread, at a moment when it is safe to unwind."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

from kubectl_secure.errors import Failure, Interrupted, TimedOut

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_INSISTENT = 3  # So many signals give up on the clean-up too.
# `timeout`, sudo and npm pass on a signal that the process group has had already, so one Ctrl-C can arrive twice.
_DUPLICATE_SECONDS = 0.1


class _Unwind(BaseException):
    """Not an Exception, so that no library's `except Exception` can swallow it."""


class Interrupts:
    """Only the first interruption raises. Later ones find the clean-up under way, and leave it alone."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._cause: Failure | None = None
        self._armed = True
        self._count = 0
        self._first_at: float | None = None
        self.skips_grace = False  # Set by a Ctrl-C that follows the first interruption.

    @contextlib.contextmanager
    def installed(self) -> Iterator["Interrupts"]:
        # What the caller ignores stays ignored, as under nohup.
        for number in (*(n for n in _ENDING if signal.getsignal(n) is not signal.SIG_IGN), signal.SIGALRM):
            signal.signal(number, self._handle)
        # A background job that reads its terminal would be stopped, timer and all. This way the read fails instead.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, self._timeout or 0)
        try:
            yield self
        except _Unwind:
            assert self._cause
            raise self._cause from None
        finally:
            self.disarm()

    def abort(self, cause: Failure) -> None:
        """From any thread: end the main thread's work with this failure."""
        self._cause = self._cause or cause
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)

    @property
    def was_interrupted(self) -> bool:
        return self._cause is not None

    def disarm(self) -> None:
        self._armed = False

    @contextlib.contextmanager
    def postponed(self) -> Iterator[None]:
        """For a step that must be seen through, or we would not know what there is to clean up."""
        armed, self._armed = self._armed, False
        try:
            yield
        finally:
            self._armed = armed
        self._raise_if_due()

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        now = time.monotonic()
        self._first_at = self._first_at or now
        if number == signal.SIGALRM:
            self._cause = self._cause or TimedOut(f"--timeout of {self._timeout or 0:g} s ran out")
        elif number == signal.SIGINT and not self.skips_grace and now - self._first_at > _DUPLICATE_SECONDS:
            self.skips_grace = True
            self._count = _INSISTENT - 1
        else:
            self._cause = self._cause or Interrupted(number)
            self._count += number != signal.SIGHUP
            self._armed |= self._count == _INSISTENT
        self._raise_if_due()

    def _raise_if_due(self) -> None:
        if self._cause and self._armed:
            self._armed = False
            raise _Unwind
