"""A stream carried by a child kubectl, which speaks SPDY where a websocket will not do."""

import contextlib
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import tty
from collections.abc import Callable

from kubectl_secure.api.kubectl import kubectl_command
from kubectl_secure.api.stream_interface import STDERR, STDOUT, StreamEnded, StreamRequest
from kubectl_secure.kubeconfig.resolve import Target

_TAIL_BYTES = 2**14


class KubectlStream:
    """kubectl's own errors arrive on the stderr channel, and the last line is the message of StreamEnded."""

    def __init__(self, target: Target, request: StreamRequest, heard: Callable[[], None]) -> None:
        self._heard = heard
        argv = kubectl_command(target) + _arguments(request)
        if request.tty:
            our_input, child_input = os.openpty()
            tty.setraw(child_input)
            our_output = os.dup(our_input)
            child_output = os.dup(child_input)
        else:
            child_input, our_input = os.pipe()
            our_output, child_output = os.pipe()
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
        self._channels = {
            os.fdopen(our_output, "rb", buffering=0): STDOUT,
            os.fdopen(our_errors, "rb", buffering=0): STDERR,
        }
        self._stderr_tail = b""
        self._had_output = False

    def read(self, timeout: float) -> tuple[int, bytes] | None:
        while self._channels:
            readable, _, _ = select.select(list(self._channels), [], [], timeout)
            if not readable:
                return None
            pipe = readable[0]
            channel = self._channels.pop(pipe)
            try:
                data = pipe.read(2**16)
            except OSError:  # A pseudo-terminal ends with EIO.
                data = b""
            if not data:
                pipe.close()
                continue
            self._heard()
            self._channels[pipe] = channel  # It is now last, so the other channel is read first next time.
            if channel == STDERR:
                self._stderr_tail = (self._stderr_tail + data)[-_TAIL_BYTES:]
            else:
                self._had_output = True
            return channel, data
        raise self._wait_for_exit()

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._input.write(data) :]
        except (OSError, ValueError) as error:
            raise StreamEnded(None, "kubectl has ended", cut=True) from error

    def close_stdin(self) -> None:
        self._input.close()

    def wait_until_received(self) -> None:
        """kubectl gives no way to know, so this returns at once."""

    def resize(self, columns: int, rows: int) -> None:
        with contextlib.suppress(OSError, ValueError):
            fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
            self._process.send_signal(signal.SIGWINCH)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _wait_for_exit(self) -> StreamEnded:
        code = self._process.wait()
        errors = self._stderr_tail.decode(errors="replace").strip()
        last_line = errors.rpartition("\n")[2]
        if code == 0 or last_line.endswith(f"command terminated with exit code {code}"):
            return StreamEnded(code, relayed=True)
        # A policy's refusal may take several lines.
        from_server = re.search("^Error from server.*", errors, re.MULTILINE | re.DOTALL)
        if from_server and not self._had_output:
            return StreamEnded(None, from_server[0], relayed=True)
        return StreamEnded(None, last_line.removeprefix("error: ") or f"kubectl ended with code {code}", relayed=True)


def _arguments(request: StreamRequest) -> list[str]:
    arguments = [request.verb, "--quiet", "--namespace", request.namespace, "--container", request.container]
    arguments += [f"--stdin={request.stdin}", f"--tty={request.tty}", request.pod]
    if request.command:
        arguments += ["--", *request.command]
    return arguments
