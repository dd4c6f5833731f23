"""The client's end of watch_client.sh: a second exec that tells a disconnect from the end of the command's stdin."""

import queue
import threading
from collections.abc import Callable

from kubectl_secure.api.parallel import Background
from kubectl_secure.session.side_exec import SideExec

_SHORT_INPUT_SECONDS = 0.05


class ClientWatch:
    """With `only_for_input`, an input that is sent at once, such as a small file, costs no second exec."""

    def __init__(self, start: Callable[[], SideExec], *, only_for_input: bool) -> None:
        self._all_sent = threading.Event()
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._starting = Background(lambda: self._start(start, only_for_input))
        Background(self._send_lines)

    def input_began(self) -> None:
        self._lines.put("data")

    def input_sent(self, wait_until_received: Callable[[], None]) -> None:
        self._all_sent.set()
        wait_until_received()
        self._lines.put("end")

    def stopping(self) -> None:
        self._lines.put("stop")

    def has_started(self) -> bool:
        script = self._starting.result()
        return script is not None and script.has_started()

    def close(self) -> None:
        if self._starting.done_within(0) and (script := self._starting.result()):
            script.close()

    def _start(self, start: Callable[[], SideExec], only_for_input: bool) -> SideExec | None:
        if only_for_input and self._all_sent.wait(_SHORT_INPUT_SECONDS):
            return None
        return start()

    def _send_lines(self) -> None:
        """In the background, so that the input does not wait for the second exec to start."""
        script = self._starting.result()
        while script:
            script.send_line(self._lines.get())
