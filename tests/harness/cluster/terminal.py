"""Run a command on a real pseudo-terminal, which is its controlling terminal."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import threading
from pathlib import Path

from tests.harness.cluster.waiting import wait_until


class Terminal:
    def __init__(self, command: list, env: dict[str, str], cwd: Path, rows: int, columns: int, **streams) -> None:
        """`streams` may redirect stdin, stdout or stderr away from the terminal."""
        # Our own copy of the device stays open, so that its settings can be read after the command has ended.
        self._master, self._device = os.openpty()
        os.set_blocking(self._master, False)
        self.resize(rows, columns)
        self.attributes_before = self.attributes()
        self._received = bytearray()
        self._matched = 0
        self._reading = threading.Lock()
        self._hung_up = threading.Event()
        self.process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(self._device, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._device) | streams,
        )
        self.pid = self.process.pid
        self._reader = threading.Thread(target=self._read_until_hang_up, daemon=True)
        self._reader.start()

    @property
    def output(self) -> str:
        """Everything shown so far, with the terminal's own \\r\\n and echo."""
        return self.raw_output.decode(errors="replace")

    @property
    def raw_output(self) -> bytes:
        return bytes(self._received)

    def attributes(self) -> list:
        """The termios settings now, to compare with `attributes_before`."""
        return termios.tcgetattr(self._device)

    def expect(self, pattern: str, timeout: float = 30) -> re.Match[str]:
        """Wait for a regular expression, in the output that follows the last match."""

        def search() -> re.Match[str] | None:
            ended = self.process.poll() is not None
            self._read()
            match = re.compile(pattern).search(self.output, self._matched)
            assert match or not ended, f"exit {self.process.returncode} before {pattern!r}; output: {self.output!r}"
            return match

        try:
            match = wait_until(search, timeout)
        except TimeoutError:
            raise AssertionError(f"no {pattern!r} within {timeout} s; output: {self.output!r}") from None
        self._matched = match.end()
        return match

    def send(self, keys: str | bytes) -> None:
        pending = keys.encode() if isinstance(keys, str) else keys
        while pending:
            assert select.select([], [self._master], [], 30)[1], "nothing reads the terminal"
            with contextlib.suppress(BlockingIOError):
                pending = pending[os.write(self._master, pending) :]

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def wait(self, timeout: float = 30) -> int:
        """The exit code, or minus the signal. `output` is then complete."""
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running after {timeout} s; output: {self.output!r}") from None
        self._read()
        return self.process.returncode

    def hang_up(self) -> None:
        """Close the window: the command gets SIGHUP, and its terminal stops working."""
        if not self._hung_up.is_set():
            self._hung_up.set()
            self._reader.join()
            os.close(self._device)
            os.close(self._master)

    def _read_until_hang_up(self) -> None:
        while not self._hung_up.is_set():
            select.select([self._master], [], [], 0.05)
            self._read()

    def _read(self) -> None:
        with self._reading, contextlib.suppress(OSError):
            while not self._hung_up.is_set() and (data := os.read(self._master, 65536)):
                self._received += data
