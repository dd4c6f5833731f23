"""The interface of an exec or attach stream, which a websocket and a child kubectl both implement."""

from dataclasses import dataclass
from typing import Protocol

STDIN, STDOUT, STDERR = 0, 1, 2
# How long a reader waits for output before it looks at anything else.
QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class StreamRequest:
    """With no command, this is an attach."""

    namespace: str
    pod: str
    container: str
    command: tuple[str, ...] = ()
    stdin: bool = True
    output: bool = True
    tty: bool = False
    # The command must be told when stdin ends.
    needs_eof: bool = False

    @property
    def verb(self) -> str:
        return "exec" if self.command else "attach"


class StreamEnded(Exception):
    """`exit_code` is None when the server reported an error of its own, or, with `cut`, reported nothing.

    With `relayed`, the result comes from kubectl, which cannot tell a disconnect from success.
    """

    def __init__(self, exit_code: int | None, message: str = "", *, cut: bool = False, relayed: bool = False) -> None:
        super().__init__(message)
        self.relayed = relayed
        self.cut = cut
        self.exit_code = exit_code
        self.message = message


class Stream(Protocol):
    """One thread may read while others write. After the end, writes raise StreamEnded too."""

    def read(self, timeout: float) -> tuple[int, bytes] | None:
        """The next channel and data, or None when the time is up."""

    def write(self, data: bytes) -> None: ...

    def close_stdin(self) -> None: ...

    def wait_until_received(self) -> None:
        """Returns once the server has read all that was written, as far as that can be known. Another thread reads."""

    def resize(self, columns: int, rows: int) -> None: ...

    def close(self) -> None: ...
