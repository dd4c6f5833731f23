"""The few lines of sh around a command that make its streams exact, and the reading of what they print.

The runtime loses stdin that is sent before the process exists, and can drop the tail of the output while it reports
success. So the wrapper prints a mark when it is ready, runs the command, prints the mark and the exit code on each
stream, and stays until we have read them.
"""

import os
from collections.abc import Sequence

from kubectl_secure.errors import Unavailable

DIGITS = 8
# Output that ends in the first bytes of the mark is held back until more arrives. 0xFE is in no UTF-8 text, so this
# is rare. If nothing follows, a short start is let go, or a binary dialogue such as rsync's would wait for ever.
_FIRST_BYTE = b"\xfe"
_COINCIDENCE = 4
_LINGER_SECONDS = 24 * 3600


class Wrapper:
    def __init__(self, command: Sequence[str], *, stdin: bool, size: os.terminal_size | None) -> None:
        """With no command, it runs the best shell. `size` asks for a terminal."""
        self._nonce = os.urandom(12).hex()
        self.command = tuple(command)
        self.mark = _FIRST_BYTE + self._nonce.encode()
        self.size = size
        self.tty = size is not None
        self.stdin = stdin
        self.needs_eof = stdin and not self.tty

    def argv(self) -> tuple[str, ...]:
        # The script spells the mark in octal, so `ps` cannot print it. It sets no variable, so it changes none.
        say = f"printf '\\376{self._nonce}%0{DIGITS}d'"
        steps = [
            "exec 9>&2 2>/dev/null",  # Or sh would add its own "Killed" to the command's stderr.
            "trap : INT QUIT TERM",
            *([f"stty cols {self.size.columns} rows {self.size.lines}"] if self.size else []),
            *([] if self.command else ["set -- sh", "command -v bash >/dev/null && set -- bash"]),
            f"{say} $$",
            f'(exec "$@" 2>&9 9>&-{"" if self.stdin else " </dev/null"})',
            "set -- $?",
            "trap - TERM",
            f"{say} $1",
            *([] if self.tty else [f"{say} $1 >&9"]),
            # Unread stdin can hang the runtime. Once stdin is closed, nothing but time or a signal can end the wait.
            f"cat >/dev/null; exec sleep {_LINGER_SECONDS}" if self.needs_eof else "read -r _",
        ]
        return ("sh", "-c", "; ".join(steps), "kubectl-secure", *self.command)


class MarkReader:
    """Splits one stream at the first mark. `number` is what followed the mark, and `rest` all that came after."""

    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._held = b""
        self._let_go = b""
        self.number: int | None = None
        self.rest = b""

    def feed(self, data: bytes) -> bytes:
        """The bytes that are now known to come before the mark."""
        if self.number is not None:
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
            self.number, self.rest, self._held = int(digits), data[end:], b""
            return data[:start]
        if start < 0:
            start = data.rfind(_FIRST_BYTE, -len(self._mark))
            if start < 0 or not self._mark.startswith(data[start:]):
                start = len(data)
        if self._let_go:
            self._let_go = self._let_go + data if self._mark.startswith(self._let_go + data) else b""
        self._held = data[start:]
        return data[:start]

    def let_go(self) -> bytes:
        """Call when the stream has been quiet for a while."""
        if not 0 < len(self._held) <= _COINCIDENCE:
            return b""
        self._let_go, self._held = self._held, b""
        return self._let_go
