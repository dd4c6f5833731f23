"""Copy a container's log to stdout: all of it, once, across dropped connections."""

import contextlib
import time
import zlib

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.errors import Unavailable
from kubectl_secure.objects.fields import container_status
from kubectl_secure.session import diagnosis
from kubectl_secure.session.monitor import Monitor
from kubectl_secure.session.spool import Spool
from kubectl_secure.terminal import stdio

_STATUS_LAG_SECONDS = 3.0
_TRIES = 8
_UNANSWERED_TRIES = 3
_TAIL_BYTES = 2**14


class _Rotated(Exception):
    """The log no longer starts with what we have fetched. It ends with `tail`, if it was read to its end."""

    def __init__(self, tail: bytes | None) -> None:
        self.tail = tail


class LogCopier:
    """A log cannot be resumed at an offset, so we read it again and skip what a checksum proves we have."""

    def __init__(self, client: Client, monitor: Monitor, container: str) -> None:
        self._client, self._monitor, self._container = client, monitor, container
        self._path = api_path("pods/log", monitor.namespace, monitor.name)
        self._fetched = 0
        self._checksum = 0
        self._tail = b""

    def snapshot(self) -> bytes:
        return b"".join(self._client.follow(self._path, self._query(follow=False)))

    def copy_to_the_end(self) -> Object:
        """Returns the pod as it was when its log was complete."""
        # The node rotates the log and keeps no part of it for us, so a slow reader must not slow the fetching.
        spool = Spool()

        def fetch() -> Object:
            with contextlib.closing(spool):
                self._fetch_to_the_end(spool)
                return self._monitor.pod

        fetching = Background(fetch)
        for data in spool:
            stdio.write_all(1, data)
        return fetching.result()

    def _fetch_to_the_end(self, spool: Spool) -> None:
        followed_to_end, failures, unanswered = False, 0, 0
        while True:
            # Only a read that starts after the container's end is sure to hold its last line.
            final = self._ended() is not None
            began = time.monotonic()
            try:
                self._fetch(spool, follow=not final)
                if final:
                    return
                followed_to_end = self._monitor.wait(self._ended, _STATUS_LAG_SECONDS)
            except _Rotated as rotated:
                if followed_to_end and rotated.tail is not None and self._tail.endswith(rotated.tail):
                    return
                raise Unavailable("the node rotated the log before all of it was read, so output is missing") from None
            except stdio.OutputError:
                raise
            except (ApiError, Unavailable) as error:
                failures = failures + 1 if time.monotonic() - began < 2 else 1
                # A request that timed out has lasted long too, but that is no sign that the log can be read.
                timed_out = isinstance(error, ReplyLost) and isinstance(error.__cause__, TimeoutError)
                unanswered = unanswered + 1 if timed_out else 0
                refused = isinstance(error, ApiError) and error.code in (401, 403)
                if refused and not self._client.transport.may_be_restarting():
                    raise
                if not isinstance(error, (ApiError, ReplyLost)):  # Unreachable, and the watchdog bounds that wait.
                    failures = min(failures, _TRIES // 2)
                if failures == _TRIES or unanswered == _UNANSWERED_TRIES:
                    raise
                time.sleep(0.05 * 2**failures)
            else:
                unanswered = 0
                if not followed_to_end and self._monitor.failure:  # Only the status can say that the log is whole.
                    raise self._monitor.failure
            if self._monitor.gone:
                raise Unavailable("the pod was deleted by someone else; the output may be incomplete")

    def _ended(self) -> Object | None:
        return diagnosis.last_end(self._monitor.pod, self._container)

    def _query(self, *, follow: bool) -> dict[str, str]:
        status = container_status(self._monitor.pod, self._container)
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


def not_yet_seen(log: bytes, live: bytes) -> bytes:
    """The part of a terminal's log that came before the attach. The log has lost the carriage returns."""
    live = live.replace(b"\r\n", b"\n")
    log = log.replace(b"\r\n", b"\n")
    overlap = next(size for size in range(min(len(log), len(live)), -1, -1) if log.endswith(memoryview(live)[:size]))
    return log[: len(log) - overlap].replace(b"\n", b"\r\n")
