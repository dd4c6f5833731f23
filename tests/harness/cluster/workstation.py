"""A user's machine: a home of its own, from which the installed plugin is run."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.harness.cluster import isolation
from tests.harness.cluster.terminal import Terminal

Changes = dict[str, str | Path | None] | None
"""Variables to set, or with None to remove."""

MEMORY = Path("/dev/shm")
SETPRIV = shutil.which("setpriv")


class Workstation:
    def __init__(self, home: Path, kubectl: Path | None = None, kubeconfig: Path | None = None) -> None:
        self.home = home
        self.env = isolation.environment(home, kubectl, kubeconfig)
        self.command = [kubectl, "secure"] if kubectl else [isolation.PLUGIN]
        self._at_close = contextlib.ExitStack()
        # In memory, as a real one is. The plugin keeps no token in one that a disk backs.
        self.runtime = Path(tempfile.mkdtemp(prefix="runtime-", dir=MEMORY if MEMORY.is_dir() else home))
        self.env["XDG_RUNTIME_DIR"] = str(self.runtime)
        self._at_close.callback(shutil.rmtree, self.runtime, ignore_errors=True)

    def secure(
        self, *args: str | Path, input: bytes = b"", env: Changes = None, timeout: float = 60, **options
    ) -> subprocess.CompletedProcess[bytes]:
        """Run the plugin to its end, with no terminal."""
        process = self.spawn(*args, env=env, **options)
        try:
            stdout, stderr = process.communicate(input if process.stdin else None, timeout)
        except subprocess.TimeoutExpired as late:
            _kill(process)
            raise AssertionError(f"still running after {timeout} s; stderr: {late.stderr!r}") from None
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    __call__ = secure

    def spawn(self, *args: str | Path, env: Changes = None, **options) -> subprocess.Popen:
        """Start the plugin with three pipes and no terminal. kubectl execs it, so the pid is the plugin's own."""
        defaults = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults |= {"cwd": self.home, "start_new_session": True}
        # The parent-death signal comes when the starting thread ends, so only the main thread may ask for it.
        tied = SETPRIV and threading.current_thread() is threading.main_thread()
        command = [*([SETPRIV, "--pdeathsig=KILL"] if tied else []), *self.command, *args]
        process = subprocess.Popen(command, env=self._changed(env), **defaults | options)
        self._at_close.callback(_kill, process)
        return process

    def terminal(
        self, *args: str | Path, rows: int = 24, columns: int = 80, env: Changes = None, **streams
    ) -> Terminal:
        terminal = Terminal([*self.command, *args], self._changed(env), self.home, rows, columns, **streams)
        self._at_close.callback(terminal.hang_up)
        self._at_close.callback(_kill, terminal.process)
        return terminal

    def close(self) -> None:
        self._at_close.close()

    def _changed(self, changes: Changes) -> dict[str, str]:
        return {name: str(value) for name, value in (self.env | (changes or {})).items() if value is not None}


def _kill(process: subprocess.Popen) -> None:
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
        with contextlib.suppress(OSError):
            stream.close()
