"""Everything we say goes to stderr through here, and other people's text is made safe to show on the way."""

import contextlib
import os
import re
import threading

# C0 and C1 controls other than tab and newline, and the characters that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"error:": "31", "Warning:": "33", "repaired:": "32", "note:": "36", "hint:": "36"}
STDERR = 2


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot drive a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


class Console:
    def __init__(self) -> None:
        self.quiet = False
        self.verbosity = 0
        self._said: set[str] = set()
        self._progress = ""
        self._lock = threading.RLock()

    def error(self, message: str, hints: list[str]) -> None:
        self._say("error:", message)
        for hint in hints:
            self._say("hint:", hint)

    def warn(self, message: str) -> None:
        """Shown once, and under -q too, as kubectl shows the server's warnings."""
        self._say_once("Warning:", message)

    def note(self, message: str, label: str = "note:") -> None:
        if not self.quiet:
            self._say_once(label, message)

    def debug(self, message: str) -> None:
        if self.verbosity:
            self._say("debug:", message)

    def progress(self, message: str) -> None:
        """Replace the one line that says what is being waited for. An empty message removes it."""
        with self._lock:
            if message == self._progress or self.quiet or not _is_capable_terminal():
                return
            self._progress = message
            width = os.get_terminal_size(STDERR).columns or 80
            _write("\r\x1b[K" + " ".join(printable(message).split())[: width - 1])

    def _say_once(self, label: str, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._say(label, message)

    def _say(self, label: str, message: str) -> None:
        lead = len(label) + 1
        if label in _COLOURS and _is_capable_terminal() and not os.environ.get("NO_COLOR"):
            label = f"\x1b[{_COLOURS[label]}m{label}\x1b[0m"
        # Later lines are indented, so that a server's text cannot pass for a line of ours.
        body = printable(message).strip().replace("\n", "\n  ")
        # What is meant to be pasted must stay on its line.
        if _is_capable_terminal() and "\n" not in body and not re.search("kubectl |open http", body):
            body = _wrapped(body, lead)
        with self._lock:
            self.progress("")
            _write(f"{label} {body}\n")


def _wrapped(body: str, lead: int) -> str:
    import textwrap

    width = max(os.get_terminal_size(STDERR).columns or 80, 40)
    wrapper = textwrap.TextWrapper(width, " " * lead, "  ", break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(body).lstrip()


def _is_capable_terminal() -> bool:
    return os.isatty(STDERR) and os.environ.get("TERM") != "dumb"


def _write(text: str) -> None:
    # A terminal that has hung up must not stop the clean-up that is being reported.
    with contextlib.suppress(OSError):
        os.write(STDERR, text.encode())


console = Console()
