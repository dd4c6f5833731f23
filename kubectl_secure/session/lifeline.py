"""Hold a shell container's stdin, so that the container ends when we do, however we end."""

import contextlib
import threading
import time

from kubectl_secure.api.client import Client
from kubectl_secure.api.stream import Stream, StreamEnded, StreamRequest
from kubectl_secure.api.streams import open_stream
from kubectl_secure.errors import Failure
from kubectl_secure.podspec.lifetime import FIRST_LEASE_SECONDS, HEARTBEAT_SECONDS
from kubectl_secure.terminal.console import console

_RETRY_PAUSES = (0.1, 0.5, 1.5)


class Lifeline:
    def __init__(self, client: Client, namespace: str, pod: str, container: str) -> None:
        self._client = client
        self._request = StreamRequest(namespace, pod, container, output=False)
        self._stream: Stream | None = None
        self.refusal = ""

    def hold(self) -> None:
        """Without it the command can still run, for as long as the first lease lasts."""
        if self._stream or self.refusal:
            return
        for pause in _RETRY_PAUSES:
            try:
                self._stream = open_stream(self._client, self._request)
            except Failure as error:
                self.refusal = error.message
                if error.exit_code != 69:
                    break
                time.sleep(pause)
            else:
                self.refusal = ""
                threading.Thread(target=self._beat, args=(self._stream,), daemon=True).start()
                return
        console.warn(f"cannot attach, so the container will stop after {FIRST_LEASE_SECONDS} s: {self.refusal}")

    def release(self) -> None:
        if self._stream:
            self._stream.close()

    def _beat(self, stream: Stream) -> None:
        try:
            while True:
                with contextlib.suppress(StreamEnded):  # The read below gets the server's reason.
                    stream.write(b"\n")
                due = time.monotonic() + HEARTBEAT_SECONDS
                while (left := due - time.monotonic()) > 0:
                    stream.read(left)
        except StreamEnded as ending:
            self.refusal = "" if ending.cut else ending.message
