"""The store's files and folders: private files that are written whole or not at all, and locks with a timeout."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from kubectl_secure.credentials.fast_path import digest
from kubectl_secure.credentials.store import folders
from kubectl_secure.errors import Unavailable
from kubectl_secure.yamltext.atomic_write import temporary_file

TEMPORARY_PREFIX = ".new-"


class NoHome(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "there is nowhere to keep a credential, since HOME names no usable folder", "set HOME to a folder of yours"
        )


def write_private(path: Path, data: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with temporary_file(path.parent, data, TEMPORARY_PREFIX) as temporary:
        temporary.replace(path)


def own_memory_folder() -> Path | None:
    """Made if need be. Its place is noted in the state folder, so that callers who have another can find it."""
    folder = folders.memory_folder(create=True)
    if not folder:
        return None
    base = os.path.dirname(folder)
    state = _writable_state_folder()
    if state:
        note = state / "runtime" / digest(base)
        with contextlib.suppress(OSError):
            if not note.exists():
                write_private(note, os.fsencode(base))
    return Path(folder)


def memory_folders() -> list[Path]:
    """Those of all this user's callers: a cron job and a desktop session do not have the same one."""
    state = folders.state_folder()
    notes = list(Path(state, "runtime").glob("[!.]*")) if state else []
    bases = []
    for note in notes:
        with contextlib.suppress(OSError):
            base = os.fsdecode(note.read_bytes())
            bases.append(base)
            if not os.path.isdir(base):
                note.unlink()
    return [Path(folder) for folder in folders.existing_memory_folders(bases)]


def _writable_state_folder() -> Path | None:
    state = folders.state_folder()
    if not state:
        return None
    with contextlib.suppress(OSError):
        os.makedirs(state, 0o700, exist_ok=True)
    return Path(state) if os.access(state, os.W_OK) else None


def lock_folder() -> Path:
    """In the state folder if it can be, since callers that share that may not share a folder in memory."""
    parent = _writable_state_folder() or own_memory_folder() or folders.state_folder()
    if not parent:
        raise NoHome
    return Path(parent, "locks")


def identity_lock(
    name: str, timeout: float, on_wait: Callable[[], None] | None = None
) -> contextlib.AbstractContextManager[None]:
    return locked(lock_folder() / f"{name}.lock", timeout, "this login", on_wait)


@contextlib.contextmanager
def locked(path: Path, timeout: float, what: str, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """The kernel releases it when the holder dies, so a lock is never stale. Only the holder removes the file."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    while (descriptor := _try_lock(path)) is None:
        if time.monotonic() >= deadline:
            raise Unavailable(f"another process has been busy with {what} for {timeout:g} s")
        if on_wait:
            on_wait()
        time.sleep(0.02)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
        os.close(descriptor)


def _try_lock(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file since we opened it.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None
