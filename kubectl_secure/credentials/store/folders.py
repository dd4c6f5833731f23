"""Where credentials are kept. The fast path imports this, so it imports next to nothing."""

import os
import stat
import zlib

_NAME = "kubectl-secure"
_SHARED_MEMORY = "/dev/shm"
_IN_MEMORY = ("tmpfs", "ramfs")


def has_home() -> bool:
    """Not so for a container's user who has neither HOME nor an entry in /etc/passwd."""
    home = os.path.expanduser("~")
    if not os.path.isabs(home) or os.environ.get("HOME") == "":
        return False
    return os.access(home, os.X_OK) or not os.path.exists(home)


def state_folder() -> str | None:
    """None with neither XDG_STATE_HOME nor a home."""
    if os.path.isabs(os.environ.get("XDG_STATE_HOME", "")) or has_home():
        return _state_path()
    return None


def _state_path() -> str:
    base = os.environ.get("XDG_STATE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.local/state"), _NAME, "credentials")


def memory_folder(*, create: bool = False) -> str | None:
    """A folder that no disk backs and nobody else can enter, if this system has one."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    bases = [runtime] if os.path.isabs(runtime) and _is_private(runtime) else []
    for base in (*bases, _SHARED_MEMORY):
        folder = _folder_in(base)
        if create and not os.path.lexists(folder) and _is_in_memory(base):
            try:
                os.makedirs(folder, 0o700, exist_ok=True)
            except OSError:
                continue
        if _is_private(folder):
            return folder
    return None


def existing_memory_folders(more_bases: list[str]) -> list[str]:
    """Ours, and those of callers with another XDG_RUNTIME_DIR or with none."""
    bases = [os.environ.get("XDG_RUNTIME_DIR", ""), f"/run/user/{os.geteuid()}", _SHARED_MEMORY, *more_bases]
    found = [os.path.realpath(base) for base in bases if os.path.isabs(base) and _is_private(_folder_in(base))]
    return [_folder_in(base) for base in dict.fromkeys(found)]


def _folder_in(base: str) -> str:
    # One for each durable store, so that two homes of one account do not share a login.
    store = f"{zlib.crc32(os.fsencode(_state_path())):08x}"
    return os.path.join(base, f"{_NAME}-{os.geteuid()}-{store}")


def lifetime_of(folder: str) -> str:
    return "until the next reboot" if folder.startswith(_SHARED_MEMORY + os.sep) else "until your last logout"


def _is_private(folder: str) -> bool:
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077


def _is_in_memory(folder: str) -> bool:
    """Only Linux can say, and only Linux has such a folder by default."""
    try:
        device = os.stat(folder).st_dev
        with open("/proc/self/mountinfo", errors="replace") as mounts:
            for line in mounts:
                # The third field is the device, and the file system's type follows the separator.
                if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                    return line.partition(" - ")[2].split()[0] in _IN_MEMORY
    except OSError:
        return False
    return False
