"""Copy a container's log to stdout: all of it, once, across dropped connections."""

import time
import zlib

from kubectl_secure.cluster.client import Client, Object, api_path
from kubectl_secure.cluster.status import ApiError
from kubectl_secure.errors import Unavailable
from kubectl_secure.policy.pods import container_status
from kubectl_secure.session import diagnosis, stdio
from kubectl_secure.session.monitor import Monitor

_STATUS_LAG_SECONDS = 3.0
_TRIES = 8


class _Rotated(Exception):
    """The log no longer starts with what we have printed."""


class LogCopier:
    """A log cannot be resumed at an offset, so we read it again and skip what a checksum proves we have printed."""

    def __init__(self, client: Client, monitor: Monitor, container: str) -> None:
        self._client, self._monitor, self._container = client, monitor, container
        self._path = api_path("pods/log", monitor.namespace, monitor.name)
        self._printed = 0
        self._checksum = 0

    def snapshot(self) -> bytes:
        return b"".join(self._client.follow(self._path, self._query(follow=False)))

    def copy_to_the_end(self) -> None:
        followed_to_end, failures = False, 0
        while True:
            # Only a read that starts after the container's end is sure to hold its last line.
            final = self._ended() is not None
            began = time.monotonic()
            try:
                self._copy(follow=not final)
                if final:
                    return
                followed_to_end = self._monitor.wait(self._ended, _STATUS_LAG_SECONDS)
            except _Rotated:
                if followed_to_end:
                    return
                raise Unavailable("the log stream was cut, and the node has rotated the log since") from None
            except stdio.OutputError:
                raise
            except (ApiError, Unavailable) as error:
                failures = failures + 1 if time.monotonic() - began < 2 else 1
                if failures == _TRIES or (isinstance(error, ApiError) and error.code in (401, 403)):
                    raise
                time.sleep(0.05 * 2**failures)
            if self._monitor.gone:
                raise Unavailable("the pod was deleted by someone else; the output may be incomplete")

    def _ended(self) -> Object | None:
        return diagnosis.last_end(self._monitor.pod, self._container)

    def _query(self, *, follow: bool) -> dict[str, str]:
        status = container_status(self._monitor.pod, self._container)
        restarted = status.get("restartCount", 0) > 0 and "waiting" not in status["state"]
        return {"container": self._container, "follow": str(follow).lower(), "previous": str(restarted).lower()}

    def _copy(self, *, follow: bool) -> None:
        skip, checksum = self._printed, 0
        for chunk in self._client.follow(self._path, self._query(follow=follow)):
            if skip:
                seen, chunk = chunk[:skip], chunk[skip:]
                skip, checksum = skip - len(seen), zlib.crc32(seen, checksum)
                if not skip and checksum != self._checksum:
                    raise _Rotated
            stdio.write_all(1, chunk)
            self._printed += len(chunk)
            self._checksum = zlib.crc32(chunk, self._checksum)
        if skip:
            raise _Rotated


def not_yet_seen(log: bytes, live: bytes) -> bytes:
    """The part of a terminal's log that came before the attach. The log has lost the carriage returns."""
    live = live.replace(b"\r\n", b"\n")
    log = log.replace(b"\r\n", b"\n")
    overlap = next(size for size in range(min(len(log), len(live)), -1, -1) if log.endswith(memoryview(live)[:size]))
    return log[: len(log) - overlap].replace(b"\n", b"\r\n")
