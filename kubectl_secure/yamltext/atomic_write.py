"""Replace a file whole or not at all."""

import contextlib
import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from kubectl_secure.errors import Unavailable

PREFIX = ".kubectl-secure-temporary-"
# The longest that a writer may take between creating its file and locking it.
_SECONDS_TO_LOCK = 60


def replace_file(file: Path, original: bytes, data: bytes) -> None:
    """Write `data`, if the file still holds `original`. Its owner, mode and symbolic links stay. Raises OSError."""
    real = Path(os.path.realpath(file))
    old = real.stat()
    with temporary_file(real.parent, data) as new:
        if (new.stat().st_uid, new.stat().st_gid) != (old.st_uid, old.st_gid):
            os.chown(new, old.st_uid, old.st_gid)
        new.chmod(stat.S_IMODE(old.st_mode))
        if file.read_bytes() != original:
            raise Unavailable(f"{file} was changed meanwhile, so it is left as it is", "run this again")
        new.replace(real)


@contextlib.contextmanager
def temporary_file(folder: Path, data: bytes, prefix: str = PREFIX) -> Iterator[Path]:
    """A file of mode 0600, removed at the end unless it was renamed. Its lock shows that its writer is alive."""
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=prefix)
    with os.fdopen(descriptor, "wb") as file:
        try:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


def remove_abandoned(folder: Path, prefix: str = PREFIX) -> None:
    """Remove the temporary files of writers that were killed."""
    for path in folder.glob(prefix + "*"):
        with contextlib.suppress(OSError), path.open("r+b") as file:
            status = os.fstat(file.fileno())
            # A new, empty file may belong to a writer that is about to lock it.
            if status.st_size or time.time() - status.st_mtime > _SECONDS_TO_LOCK:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
