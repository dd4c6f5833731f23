"""Private files that are written whole or not at all, and locks that cannot be waited on for ever."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from kubectl_secure.errors import Unavailable
from kubectl_secure.yamltext.replacement import temporary_file

TEMPORARY_PREFIX = ".new-"


def write_private(path: Path, data: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with temporary_file(path.parent, data, TEMPORARY_PREFIX) as temporary:
        temporary.replace(path)


@contextlib.contextmanager
def locked(path: Path, patience: float, what: str, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """The kernel lets go when the holder dies, so a lock is never stale. Only the holder removes the file."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    while (descriptor := _take(path)) is None:
        if time.monotonic() >= deadline:
            raise Unavailable(f"another process has been busy with {what} for {patience:g} s")
        if on_wait:
            on_wait()
        time.sleep(0.02)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
        os.close(descriptor)


def _take(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file since we opened it.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None
