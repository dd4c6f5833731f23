"""A progress bar, for runs that turn out to be long."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from kubectl_secure.terminal.console import console

T = TypeVar("T")
_DELAY_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_WIDTH = 30


def progress(iterable: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    """With no total, a count."""
    due = time.monotonic() + _DELAY_SECONDS
    try:
        for done, item in enumerate(iterable, 1):
            if (now := time.monotonic()) >= due:
                due = now + _REDRAW_SECONDS
                bar = ("#" * (_WIDTH * min(done, total) // total)).ljust(_WIDTH, "-") if total else ""
                console.progress(f"{label} [{bar}] {done}/{total}" if total else f"{label} {done}")
            yield item
    finally:
        console.progress("")
