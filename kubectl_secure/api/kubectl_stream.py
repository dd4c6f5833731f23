"""A stream carried by a child kubectl, which speaks SPDY where a websocket will not do."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import tty
from collections.abc import Callable

from kubectl_secure.api.kubectl import kubectl_command
from kubectl_secure.api.stream import STDERR, STDOUT, StreamEnded, StreamRequest
from kubectl_secure.kubeconfig.resolve import Target

_TAIL_BYTES = 2048


class KubectlStream:
    """kubectl's own complaints arrive on the stderr channel, and the last of them is the ending's message."""

    def __init__(self, target: Target, request: StreamRequest, heard: Callable[[], None]) -> None:
        self._heard = heard
        argv = [*kubectl_command(target), request.verb, "--quiet", "--namespace", request.namespace]
        argv += ["--container", request.container, f"--stdin={request.stdin}", f"--tty={request.tty}", request.pod]
        argv += ["--", *request.command] if request.command else []
        if request.tty:
            ours, child_input = os.openpty()
            tty.setraw(child_input)
            our_input, our_output, child_output = ours, os.dup(ours), os.dup(child_input)
        else:
            (child_input, our_input), (our_output, child_output) = os.pipe(), os.pipe()
        our_errors, child_errors = os.pipe()
        # A process group of its own, so that Ctrl-C reaches us alone and the pod is removed in order.
        self._process = subprocess.Popen(
            argv,
            stdin=child_input,
            stdout=child_output,
            stderr=child_errors,
            env=os.environ | {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false"},
            start_new_session=True,
        )
        for descriptor in (child_input, child_output, child_errors):
            os.close(descriptor)
        self._input = os.fdopen(our_input, "wb", buffering=0)
        self._channels = {os.fdopen(our_output, "rb", buffering=0): STDOUT}
        self._channels[os.fdopen(our_errors, "rb", buffering=0)] = STDERR
        self._errors = b""

    def read(self, timeout: float) -> tuple[int, bytes] | None:
        while self._channels:
            ready = select.select(list(self._channels), [], [], timeout)[0]
            if not ready:
                return None
            channel = self._channels.pop(ready[0])
            with contextlib.suppress(OSError):  # A pseudo-terminal ends with EIO.
                if data := ready[0].read(2**16):
                    self._heard()
                    self._channels[ready[0]] = channel  # To the back, so that neither channel starves.
                    if channel == STDERR:
                        self._errors = (self._errors + data)[-_TAIL_BYTES:]
                    return channel, data
            ready[0].close()
        code = self._process.wait()
        last_line = self._errors.decode(errors="replace").strip().rpartition("\n")[2]
        if code == 0 or last_line.endswith(f"command terminated with exit code {code}"):
            raise StreamEnded(code, relayed=True)
        raise StreamEnded(None, last_line.removeprefix("error: ") or f"kubectl ended with code {code}", relayed=True)

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._input.write(data) :]
        except (OSError, ValueError) as error:
            raise StreamEnded(None, "kubectl has ended", cut=True) from error

    def close_stdin(self) -> None:
        self._input.close()

    def wait_until_received(self) -> None:
        """kubectl does not say."""

    def resize(self, columns: int, rows: int) -> None:
        with contextlib.suppress(OSError, ValueError):
            fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
            self._process.send_signal(signal.SIGWINCH)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
