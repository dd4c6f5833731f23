"""Own a cluster's folder: make it, run `init.py` in new namespaces, and remove the folder once stdin has closed.

Stdin is a pipe from the test process. The kernel closes it however that process ends, SIGKILL included.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

UNSHARE = ["unshare", "--pid", "--mount", "--mount-proc", "--fork", "--kill-child"]


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.umask(0o022)
    folder = Path(tempfile.mkdtemp(prefix="kubectl-secure-")).resolve()
    try:
        folder.chmod(0o711)
        (folder / "logs").mkdir(0o700)
        with contextlib.suppress(BrokenPipeError):
            os.write(1, os.fsencode(folder) + b"\n")
        with (folder / "logs/init.log").open("w") as log:
            command = [*UNSHARE, sys.executable, "-I", Path(__file__).with_name("init.py")]
            status = subprocess.call(command, cwd=folder, stdout=log, stderr=log)
        (folder / "logs/init.exit").write_text(str(status))
        sys.stdin.buffer.read()  # After a failed start, the owner still wants to read the logs.
    finally:
        for _ in range(5):  # The workers of a killed pytest may still be writing here.
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
