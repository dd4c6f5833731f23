"""Hold a shell container's stdin, so that the container ends when we do, however we end."""

import contextlib
import threading
import time

from kubectl_secure.cluster.client import Client
from kubectl_secure.cluster.stream import Stream, StreamEnded, StreamRequest
from kubectl_secure.cluster.streams import open_stream
from kubectl_secure.policy.lifetime import HEARTBEAT_SECONDS


class Lifeline:
    def __init__(self, client: Client, namespace: str, pod: str, container: str) -> None:
        self._client = client
        self._request = StreamRequest(namespace, pod, container, output=False)
        self._stream: Stream | None = None
        self.lost: StreamEnded | None = None

    def hold(self) -> None:
        if not self._stream:
            self._stream = open_stream(self._client, self._request)
            threading.Thread(target=self._beat, args=(self._stream,), daemon=True).start()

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
            self.lost = ending
