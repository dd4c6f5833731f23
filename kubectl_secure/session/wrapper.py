"""The command line that runs the user's command under wrapper.sh, and the reading of the marks that it prints."""

import os
from collections.abc import Sequence

from kubectl_secure.errors import Unavailable
from kubectl_secure.podspec.scripts import script_command

DIGITS = 8
# Output that ends in the first bytes of the mark is held back until more arrives. 0xFE is in no UTF-8 text, so this
# is rare. If nothing follows, a short start is let go, or a binary dialogue such as rsync's would wait for ever.
_FIRST_BYTE = b"\xfe"
_COINCIDENCE = 4
# How long the wrapper waits, after the command's end, for a client that is still reading or has gone in silence.
_LINGER_SECONDS = 24 * 3600
_LINGER_SECONDS_IF_CONTAINER_STAYS = 3600


class Wrapper:
    def __init__(
        self, command: Sequence[str], *, stdin: bool, size: os.terminal_size | None, container_stays: bool = False
    ) -> None:
        """With no command, it runs the best shell. `size` asks for a terminal."""
        self.nonce = os.urandom(12).hex()
        self.container_stays = container_stays
        self.command = tuple(command)
        self.mark = _FIRST_BYTE + self.nonce.encode()
        self.size = size
        self.tty = size is not None
        self.stdin = stdin
        self.needs_eof = stdin and not self.tty
        # HOME for a user that has no passwd entry, if the container does not set one.
        self.default_home = ""

    def argv(self) -> tuple[str, ...]:
        stdin = "pipe" if self.stdin else "none"
        if self.size:
            stdin = f"{self.size.columns}x{self.size.lines}"
        linger = _LINGER_SECONDS_IF_CONTAINER_STAYS if self.container_stays else _LINGER_SECONDS
        arguments = (self.nonce, stdin, linger, self.default_home, *self.command)
        return tuple(script_command("wrapper", *arguments, nonce=self.nonce))


class MarkReader:
    """Splits one stream at the first mark. `number` follows the mark, and `take_rest` gives what came after."""

    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._held = b""
        self._let_go = b""
        self.number: int | None = None
        self._rest = b""

    def feed(self, data: bytes) -> bytes:
        """The bytes that are now known to come before the mark."""
        if self.number is not None:
            self._rest += data
            return b""
        data = self._held + data
        if self._let_go and (self._let_go + data[: len(self._mark)]).startswith(self._mark):
            raise Unavailable("the stream stalled just as the command ended, and stray bytes follow its output")
        start = data.find(self._mark)
        end = start + len(self._mark) + DIGITS
        if start >= 0 and end <= len(data):
            digits = data[end - DIGITS : end]
            if not digits.isdigit():
                raise Unavailable("a background process wrote over the command's exit code")
            self.number, self._rest, self._held = int(digits), data[end:], b""
            return data[:start]
        if start < 0:
            start = data.rfind(_FIRST_BYTE, -len(self._mark))
            if start < 0 or not self._mark.startswith(data[start:]):
                start = len(data)
        if self._let_go:
            self._let_go = self._let_go + data if self._mark.startswith(self._let_go + data) else b""
        self._held = data[start:]
        return data[:start]

    def take_rest(self) -> bytes:
        rest, self._rest = self._rest, b""
        return rest

    def let_go(self) -> bytes:
        """Call when the stream has been quiet for a while."""
        if not 0 < len(self._held) <= _COINCIDENCE:
            return b""
        self._let_go, self._held = self._held, b""
        return self._let_go
