"""The path by which a kubeconfig calls us. It is absolute, for GUI tools that lack the shell's PATH, and lasting."""

import os
import re
import shutil
import sys
from pathlib import Path

from kubectl_secure.credentials.stanza import PROGRAM
from kubectl_secure.errors import UsageError

# krew's store/secure/v1.2.0, Homebrew's Cellar/NAME/1.2.0, pyenv's versions/3.12.1, and Nix's store.
_VERSIONED = re.compile(r"/v?\d+\.\d+[^/]*/|^/nix/store/")


def stable_command(present: str = "") -> str:
    """`present` is what the stanza has now. It is kept if it works and will outlast an upgrade."""
    if os.path.basename(present) == PROGRAM and shutil.which(present) and _outlasts_upgrade(present):
        return present
    candidates = _installed_paths()
    if not candidates:
        raise UsageError(f"{PROGRAM} is not on PATH, so a kubeconfig could not call it")
    for path in candidates:
        if _outlasts_upgrade(path):
            return path
    # An upgrade removes a versioned folder, and PATH then leads to its successor.
    if _VERSIONED.search(candidates[0]) and shutil.which(PROGRAM):
        return PROGRAM
    return candidates[0]


def _installed_paths() -> list[str]:
    """Those that lead to the running program. Under `python -m` none does, and then all are given."""
    running = os.path.abspath(sys.executable if getattr(sys, "frozen", False) else sys.argv[0])
    folders = [
        *os.get_exec_path(),
        os.path.join(os.environ.get("KREW_ROOT") or os.path.expanduser("~/.krew"), "bin"),
        # A frozen build's sys.executable is behind the link that was run, in a folder that an upgrade removes.
        os.path.dirname(os.path.abspath(sys.argv[0])),
        os.path.dirname(running),
    ]
    paths = []
    for folder in filter(os.path.isabs, folders):
        path = shutil.which(PROGRAM, path=folder)
        if path:
            paths.append(path)
    return [path for path in paths if os.path.realpath(path) == os.path.realpath(running)] or paths


def _outlasts_upgrade(command: str) -> bool:
    in_venv = os.path.isabs(command) and (Path(command).parent.parent / "pyvenv.cfg").exists()
    return not in_venv and not _VERSIONED.search(command)
