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
_GUEST_SECONDS = 3600
# A guest stays until SIGTERM, or a line where stdin is still open, and reaps its children: process 1 may never do so.
_GUEST_AFTER_EOF = f'cat >/dev/null; sleep {_GUEST_SECONDS} & [ "$over" ] || wait $!; kill -9 $!; wait'
_GUEST_UNTIL_LINE = (
    "command -v sleep >/dev/null || { read -r _; exit; }; "
    f"exec 8<&0; sleep {_GUEST_SECONDS} & timer=$!; {{ read -r _; kill -9 $timer; }} <&8 & "
    '[ "$over" ] || wait $timer; kill -9 $timer $!; wait'
)


class Wrapper:
    def __init__(
        self, command: Sequence[str], *, stdin: bool, size: os.terminal_size | None, guest: bool = False
    ) -> None:
        """With no command, it runs the best shell. `size` asks for a terminal. A `guest`'s container outlives it."""
        self.nonce = os.urandom(12).hex()
        self._guest = guest
        self.command = tuple(command)
        self.mark = _FIRST_BYTE + self.nonce.encode()
        self.size = size
        self.tty = size is not None
        self.stdin = stdin
        self.needs_eof = stdin and not self.tty

    def argv(self) -> tuple[str, ...]:
        # The script spells the mark in octal, so `ps` cannot print it. The command inherits no variable of ours.
        say = f"printf '\\376{self.nonce}%0{DIGITS}d'"
        steps = [
            "exec 9>&2 2>/dev/null",  # Or sh would add its own "Killed" to the command's stderr.
            "trap : INT QUIT TERM",
            *([f"stty cols {self.size.columns} rows {self.size.lines}"] if self.size else []),
            *([] if self.command else ["set -- sh", "command -v bash >/dev/null && set -- bash"]),
            f"{say} $$",
            f'(exec "$@" 2>&9 9>&-{"" if self.stdin else " </dev/null"})',
            "set -- $?",
            "over=; trap over=1 TERM" if self._guest else "trap - TERM",
            f"{say} $1",
            *([] if self.tty else [f"{say} $1 >&9"]),
            self._linger(),
        ]
        return ("sh", "-c", "; ".join(steps), "kubectl-secure", *self.command)

    def _linger(self) -> str:
        # Unread stdin can hang the runtime. Once stdin is closed, nothing but time or a signal can end the wait.
        if self.needs_eof:
            return _GUEST_AFTER_EOF if self._guest else f"cat >/dev/null; exec sleep {_LINGER_SECONDS}"
        return _GUEST_UNTIL_LINE if self._guest else "read -r _"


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
