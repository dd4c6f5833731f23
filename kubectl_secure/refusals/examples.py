"""Make up a string that a simple regular expression matches. Whether it really does is for the server to say."""

import re

_MAX_LENGTH = 253
_GROUP = re.compile(r"\((?:\?:)?([^()|]*)(?:\|[^()]*)?\)(\?|\*)?\+?")
_ATOM = re.compile(
    r"(?P<atom>\[[^\]]+\]|\\.|.)(?:(?P<open>[+*?])|\{(?P<least>\d{1,3})(?P<more>,\d{0,3})?\})?", re.DOTALL
)
_HEX_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_HEX_AS_DIGITS = str.maketrans("abcdef", "123456")


def example_matching(pattern: str, filler: str) -> str:
    """`filler` is hexadecimal, and stands where the pattern allows any run of characters."""
    pattern = pattern[:_MAX_LENGTH].removeprefix("(?i)")
    while _GROUP.search(pattern):
        pattern = _GROUP.sub(lambda group: "" if group[2] else group[1], pattern)
    pattern = pattern.partition("|")[0].removeprefix("^").removesuffix("$")
    return "".join(_fill(part, filler) for part in _ATOM.finditer(pattern))[:_MAX_LENGTH]


def _fill(part: re.Match[str], filler: str) -> str:
    characters = _characters(part["atom"], filler)
    if part["open"] == "?":
        return ""
    if part["open"]:
        return characters
    count = int(part["least"] or 1)
    if part["more"]:
        count = max(count, min(len(characters), int(part["more"][1:] or len(characters))))
    return (characters * count)[:count]


def _characters(atom: str, filler: str) -> str:
    has_digits = "0-9" in atom or "\\d" in atom
    if atom in (".", "\\w", "\\S") or atom.startswith("[^") or "\\w" in atom or (has_digits and "a-" in atom):
        return filler
    if has_digits:
        return filler.translate(_HEX_AS_DIGITS)
    if "a-z" in atom or "A-Z" in atom:
        letters = filler.translate(_HEX_AS_LETTERS)
        return letters if "a-z" in atom else letters.upper()
    return atom.lstrip("[\\")[:1] or atom
