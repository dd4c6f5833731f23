"""Poll for a condition, within a bound."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T], timeout: float = 30) -> T:
    """Return the first true value of `condition()`, or raise TimeoutError."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition was still {value!r} after {timeout} s")
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return value
