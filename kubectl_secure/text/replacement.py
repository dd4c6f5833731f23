"""Replace a file whole or not at all."""

import os
import stat
import tempfile
from pathlib import Path

from kubectl_secure.errors import Unavailable


def replace_file(file: Path, original: bytes, data: bytes) -> None:
    """Its owner and mode stay, and so does a symbolic link to it. Raises OSError."""
    real = Path(os.path.realpath(file))
    old, new = real.stat(), write_temporary(real.parent, data)
    try:
        if (new.stat().st_uid, new.stat().st_gid) != (old.st_uid, old.st_gid):
            os.chown(new, old.st_uid, old.st_gid)
        new.chmod(stat.S_IMODE(old.st_mode))
        if file.read_bytes() != original:
            raise Unavailable(f"{file} was changed meanwhile, so it is left as it is", "run this again")
        new.replace(real)
    finally:
        new.unlink(missing_ok=True)


def write_temporary(folder: Path, data: bytes) -> Path:
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=".kubectl-secure-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)
