"""The path by which a kubeconfig calls us: absolute, for GUI tools that lack the shell's PATH, and lasting."""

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
    """`present` is what the stanza has now. If that works and will last, it was somebody's choice."""
    if os.path.basename(present) == PROGRAM and shutil.which(present) and _lasts(present):
        return present
    running = os.path.abspath(sys.executable if getattr(sys, "frozen", False) else sys.argv[0])
    krew = os.path.join(os.environ.get("KREW_ROOT") or os.path.expanduser("~/.krew"), "bin")
    # A frozen build's sys.executable is behind the link that was run, in a folder that an upgrade removes.
    nearby = os.path.dirname(os.path.abspath(sys.argv[0])), os.path.dirname(running)
    folders = [folder for folder in (*os.get_exec_path(), krew, *nearby) if os.path.isabs(folder)]
    found = [path for folder in folders if (path := shutil.which(PROGRAM, path=folder))]
    # Under `python -m`, none of them is the running file.
    ours = [path for path in found if os.path.realpath(path) == os.path.realpath(running)] or found
    if not ours:
        raise UsageError(f"{PROGRAM} is not on PATH, so a kubeconfig could not call it")
    if lasting := next(filter(_lasts, ours), None):
        return lasting
    # An upgrade takes a versioned folder away, and PATH then leads to its successor.
    return PROGRAM if _VERSIONED.search(ours[0]) and shutil.which(PROGRAM) else ours[0]


def _lasts(command: str) -> bool:
    in_venv = os.path.isabs(command) and (Path(command).parent.parent / "pyvenv.cfg").exists()
    return not in_venv and not _VERSIONED.search(command)
