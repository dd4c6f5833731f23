"""A pipe whose writer does not wait for its reader. The backlog is kept in a nameless temporary file."""

import os
import tempfile
import threading
from collections.abc import Iterator

from kubectl_secure.terminal.stdio import OutputError

MAX_BACKLOG = 2**30
_CHUNK = 2**16


class Spool:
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
