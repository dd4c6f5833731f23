"""Find the refusals in text as people paste it: among other output, wrapped, quoted, or from an event."""

import collections
import itertools
import re

from kubectl_secure.refusals.engines import psa
from kubectl_secure.refusals.parse import parse_refusal
from kubectl_secure.refusals.violation import Violation

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
# A quoted mail or chat message, Terraform's box, or a CI log's timestamps.
_MARGIN = re.compile(r"^(?:[>│] ?|\d{4}-\d\d-\d\dT[\d:.]{8,20}Z )", re.MULTILINE)
_ESCAPE = re.compile(r'\\(?:(?P<character>["\\n])|u00(?P<code>3[ce]|26|27))')
_NEW_MESSAGE = re.compile(
    r"^(?=error:|[ \t]{0,20}(?:Error from server|Error:|Warning[: ]|Normal |The \w+ \"|\* |[$#] |[WEI]\d{4} "
    r"|\w{1,12} +(?:Warning|Normal) |[\w./-]{1,300} (?:created|configured|unchanged|serverside-applied)\b))",
    re.MULTILINE,
)
_NEW_REFUSAL = re.compile(
    r'(?=admission\s+webhook\s+"|(?<![\w.])(?<!request:\s)[\w.]{1,40}\s"[^"\s]{0,300}"\sis\sforbidden:)'
)
_ESCAPED_REFUSAL = re.compile(r'(?:webhook|PodSecurity|pods|User)\s\\+"')
_END_OF_STRING = re.compile(r'(?<!\\)"(?=[,}\s]|$)')
# No-break spaces and curly quotes, which chat programs and editors put in.
_PLAIN_CHARACTERS = str.maketrans("\u00a0\u201c\u201d\u2018\u2019", " \"\"''")
_COMMON_TERMINAL_WIDTHS = (80, 100, 120, 132)
_MIN_TERMINAL_WIDTH = 40
# Text that was wrapped at spaces has many lines that end within this many columns of the longest.
_WORD_WRAP_COLUMNS = 15


def find_refusals(text: str) -> list[Violation]:
    text = _COLOUR.sub("", text).replace("\r\n", "\n").translate(_PLAIN_CHARACTERS)
    text = _MARGIN.sub("", text)
    text = _rejoin_wrapped_lines(text)
    text = _unescape_strings(text)
    violations, text = psa.take_label_warnings(text)
    for message in _NEW_MESSAGE.split(text):
        for refusal in _NEW_REFUSAL.split(message):
            violations += parse_refusal(refusal)
    return list(dict.fromkeys(violations))


def _unescape_strings(text: str) -> str:
    """Take the strings out of JSON or a structured log, each as a message of its own."""
    # Twice, since a log line may hold JSON that holds the message.
    for _ in range(2):
        if _ESCAPED_REFUSAL.search(text):
            text = _END_OF_STRING.sub("\nerror: ", text)
            text = _ESCAPE.sub(_unescape, text)
    return text


def _unescape(match: re.Match[str]) -> str:
    if match["code"]:
        return chr(int(match["code"], 16))
    return "\n" if match["character"] == "n" else match["character"]


def _rejoin_wrapped_lines(text: str) -> str:
    """Rejoin lines that a terminal broke in mid-word. Lines wrapped at spaces vary in length, and can stay."""
    lines = text.split("\n")
    width = max(map(len, lines))
    if not _was_wrapped_by_terminal(lines, width):
        return text
    pieces = []
    for line, following in itertools.pairwise([*lines, ""]):
        is_continued = len(line) == width and not _starts_message(following)
        pieces.append(line if is_continued else f"{line}\n")
    return "".join(pieces)


def _was_wrapped_by_terminal(lines: list[str], width: int) -> bool:
    if width < _MIN_TERMINAL_WIDTH:
        return False
    lengths: collections.Counter[int] = collections.Counter()
    for line, following in itertools.pairwise(lines):
        # A line that is followed by the start of a message ended by itself, and tells nothing about wrapping.
        if following and not _starts_message(following):
            lengths[len(line)] += 1
    full = lengths[width]
    nearly_full = sum(lengths[length] for length in range(width - _WORD_WRAP_COLUMNS, width))
    return full > nearly_full and (full >= 3 or width in _COMMON_TERMINAL_WIDTHS)


def _starts_message(line: str) -> bool:
    return bool(_NEW_MESSAGE.match(line)) or line.startswith("[")
