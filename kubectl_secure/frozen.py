"""Undo what PyInstaller's bootloader does to the environment."""

import os
import sys


def restore_environment() -> None:
    """Children must not load our libraries. We still do: the loader read the path when this process began."""
    if sys.platform != "darwin":  # There the bootloader leaves the variable alone.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
            os.environ["LD_LIBRARY_PATH"] = original
    # With these, a kubectl-secure that kubectl starts for us would take itself for our worker and skip its set-up.
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
