"""Copy a container's log to stdout: all of it, once, across dropped connections."""

import contextlib
import os
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.errors import Unavailable
from kubectl_secure.objects.fields import Object, container_status
from kubectl_secure.session import diagnosis
from kubectl_secure.session.watch import PodWatch
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.stdio import OutputError

_STATUS_LAG_SECONDS = 3.0
_TRIES = 8
_UNANSWERED_TRIES = 3
_TAIL_BYTES = 2**14
_CHUNK = 2**16
MAX_BACKLOG = 2**30


class _Rotated(Exception):
    """The log no longer starts with what we have fetched. It ends with `tail`, if it was read to its end."""

    def __init__(self, tail: bytes | None) -> None:
        self.tail = tail


class Spool:
    """A pipe whose writer does not wait for its reader. The backlog is kept in a nameless temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._changed = threading.Condition()
        self._written = self._read = 0
        self._closed = False

    def write(self, data: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._written < MAX_BACKLOG or self._read == self._written)
            if self._read == self._written:
                self._written = self._read = 0
            try:
                while data:
                    count = os.pwrite(self._file.fileno(), data, self._written)
                    self._written, data = self._written + count, data[count:]
            except OSError as error:
                raise OutputError(f"cannot hold the output in {tempfile.gettempdir()}: {error.strerror}") from error
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[bytes]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._read < self._written)
                data = os.pread(self._file.fileno(), min(_CHUNK, self._written - self._read), self._read)
                self._read += len(data)
                self._changed.notify_all()
            if not data:
                return
            yield data


class LogCopier:
    """A log cannot be resumed at an offset, so we read it again and skip what a checksum proves we have."""

    def __init__(self, client: Client, watch: PodWatch, container: str) -> None:
        self._client = client
        self._watch = watch
        self._container = container
        self._path = api_path("pods/log", watch.namespace, watch.name)
        self._pod_at_end = watch.pod
        self._fetched = 0
        self._checksum = 0
        self._tail = b""
        # Both count failed reads in a row.
        self._failures = 0
        self._unanswered = 0

    def snapshot(self) -> bytes:
        return b"".join(self._client.follow(self._path, self._query(follow=False)))

    def copy_to_the_end(self) -> Object:
        """Returns the pod as it was when its log was complete."""
        for data in self.chunks():
            stdio.write_all(1, data)
        return self._pod_at_end

    def chunks(self) -> Iterator[bytes]:
        """The log as it is written, until its container has ended."""
        # The node rotates the log and keeps no part of it for us, so a slow reader must not slow the fetching.
        spool = Spool()

        def fetch() -> Object:
            with contextlib.closing(spool):
                self._fetch_to_the_end(spool)
                return self._watch.pod

        fetching = Background(fetch)
        yield from spool
        self._pod_at_end = fetching.result()

    def _fetch_to_the_end(self, spool: Spool) -> None:
        followed_to_end = False
        while True:
            # Only a read that starts after the container's end is sure to hold its last line.
            final = self._ended() is not None
            began = time.monotonic()
            try:
                self._fetch(spool, follow=not final)
                if final:
                    return
                followed_to_end = self._watch.wait(self._ended, _STATUS_LAG_SECONDS)
            except _Rotated as rotated:
                if followed_to_end and rotated.tail is not None and self._tail.endswith(rotated.tail):
                    return
                raise Unavailable("the node rotated the log before all of it was read, so output is missing") from None
            except stdio.OutputError:
                raise
            except (ApiError, Unavailable) as error:
                if not self._may_try_again(error, lasted=time.monotonic() - began):
                    raise
                time.sleep(0.05 * 2**self._failures)
            else:
                self._unanswered = 0
                # Only the status can say that the log is whole.
                if not followed_to_end and self._watch.failure:
                    raise self._watch.failure
            if self._watch.gone:
                raise Unavailable("the pod was deleted by someone else; the output may be incomplete")

    def _may_try_again(self, error: ApiError | Unavailable, lasted: float) -> bool:
        # A read that lasted was working, so the count starts again.
        self._failures = self._failures + 1 if lasted < 2 else 1
        # A request that timed out has lasted long too, but that is no sign that the log can be read.
        timed_out = isinstance(error, ReplyLost) and isinstance(error.__cause__, TimeoutError)
        self._unanswered = self._unanswered + 1 if timed_out else 0
        refused = isinstance(error, ApiError) and error.code in (401, 403)
        if refused and not self._client.transport.may_be_restarting():
            return False
        # While the server is unreachable the tries go on, and the network watchdog bounds that wait.
        if not isinstance(error, ApiError | ReplyLost):
            self._failures = min(self._failures, _TRIES // 2)
        return self._failures < _TRIES and self._unanswered < _UNANSWERED_TRIES

    def _ended(self) -> Object | None:
        return diagnosis.last_end(self._watch.pod, self._container)

    def _query(self, *, follow: bool) -> dict[str, str]:
        status = container_status(self._watch.pod, self._container)
        restarted = status.get("restartCount", 0) > 0 and "waiting" not in status["state"]
        return {"container": self._container, "follow": str(follow).lower(), "previous": str(restarted).lower()}

    def _fetch(self, spool: Spool, *, follow: bool) -> None:
        skip, checksum, tail = self._fetched, 0, b""
        for chunk in self._client.follow(self._path, self._query(follow=follow)):
            tail = (tail + chunk)[-_TAIL_BYTES:]
            if skip:
                seen, chunk = chunk[:skip], chunk[skip:]
                skip, checksum = skip - len(seen), zlib.crc32(seen, checksum)
                if not skip and checksum != self._checksum:
                    raise _Rotated(None)
            if chunk:
                spool.write(chunk)
                self._fetched += len(chunk)
                self._checksum = zlib.crc32(chunk, self._checksum)
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
        if skip:
            raise _Rotated(tail)


def output_before_attach(log: bytes, live: bytes) -> bytes:
    """The part of a terminal's log that came before the attach. The log has lost the carriage returns."""
    live = live.replace(b"\r\n", b"\n")
    log = log.replace(b"\r\n", b"\n")
    overlap = min(len(log), len(live))
    while not log.endswith(memoryview(live)[:overlap]):
        overlap -= 1
    return log[: len(log) - overlap].replace(b"\n", b"\r\n")
