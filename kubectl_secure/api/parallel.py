"""Make requests in parallel. Unlike concurrent.futures, a call that hangs cannot keep the process from exiting."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Background(Generic[T]):
    """Starts the call at once in a daemon thread. `result` returns its value or raises its error."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._call = call
        self._error: BaseException | None = None
        # Not Thread.join: when a signal handler raises during a join, Python marks the running thread as ended.
        self._done = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            self._value = self._call()
        except BaseException as error:
            self._error = error
        finally:
            self._done.set()

    def done_within(self, timeout: float) -> bool:
        return self._done.wait(timeout)

    def result(self) -> T:
        self._done.wait()
        if self._error:
            raise self._error
        return self._value
