"""Find the refusals in text as people paste it: among other output, wrapped, quoted, or from an event."""

import collections
import itertools
import re

from kubectl_secure.refusals.parse import parse_refusal
from kubectl_secure.refusals.violation import Violation

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
# A quoted mail or chat message, Terraform's box, or a CI log's timestamps.
_MARGIN = re.compile(r"^(?:[>│] ?|\d{4}-\d\d-\d\dT[\d:.]{8,20}Z )", re.MULTILINE)
_ESCAPE = re.compile(r'\\(?:(["\\n])|u00(3[ce]|26|27))')
_NEW_MESSAGE = re.compile(
    r"^(?=[ \t]{0,20}(?:Error from server|Error:|error:|Warning[: ]|Normal |The \w+ \"|\* |[$#] |[WEI]\d{4} "
    r"|\w{1,12} +(?:Warning|Normal) |[\w./-]{1,300} (?:created|configured|unchanged|serverside-applied)\b))",
    re.MULTILINE,
)
_NEW_REFUSAL = re.compile(
    r'(?=admission\s+webhook\s+"|(?<![\w.])(?<!request:\s)[\w.]{1,40}\s"[^"\s]{0,300}"\sis\sforbidden:)'
)
_TERMINAL_WIDTHS = (80, 100, 120, 132)


def find_refusals(text: str) -> list[Violation]:
    text = _unwrap(_MARGIN.sub("", _COLOUR.sub("", text).replace("\r\n", "\n").replace("\u00a0", " ")))
    text = text.translate(str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''"))
    pieces = (piece for message in _NEW_MESSAGE.split(_unquote(text)) for piece in _NEW_REFUSAL.split(message))
    return list(dict.fromkeys(violation for piece in pieces for violation in parse_refusal(piece)))


def _unquote(text: str) -> str:
    """Take the strings out of JSON or a structured log, each as a message of its own."""
    for _ in range(2):  # A log line may hold JSON that holds the message.
        if re.search(r'(?:webhook|PodSecurity|pods|User)\s\\+"', text):
            text = re.sub(r'(?<!\\)"(?=[,}\s]|$)', "\nerror: ", text)
            text = _ESCAPE.sub(lambda m: chr(int(m[2], 16)) if m[2] else "\n" if m[1] == "n" else m[1], text)
    return text


def _unwrap(text: str) -> str:
    """Rejoin lines that a terminal broke in mid-word. Lines wrapped at spaces vary in length, and can stay."""
    lines = text.split("\n")
    width = max(map(len, lines))
    # A line that is followed by the start of a message ended by itself, and tells nothing about wrapping.
    broken = (line for line, following in itertools.pairwise(lines) if following and not _starts_anew(following))
    lengths = collections.Counter(map(len, broken))
    nearly_full = sum(lengths[length] for length in range(width - 15, width))
    if width < 40 or lengths[width] <= nearly_full or (lengths[width] < 3 and width not in _TERMINAL_WIDTHS):
        return text
    pairs = zip(lines, [*lines[1:], ""], strict=True)
    return "".join(line + ("" if len(line) == width and not _starts_anew(after) else "\n") for line, after in pairs)


def _starts_anew(line: str) -> bool:
    return bool(_NEW_MESSAGE.match(line)) or line.startswith("[")
