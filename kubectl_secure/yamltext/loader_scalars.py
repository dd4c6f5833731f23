"""Scalars as kubectl reads them: go-yaml v2's `resolve`, and then sigs.k8s.io/yaml's trip through JSON."""

import base64
import functools
import math
import re
import struct
from decimal import Decimal
from typing import Any

TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    word: value
    for value, words in (
        (True, "y Y yes Yes YES true True TRUE on On ON"),
        (False, "n N no No NO false False FALSE off Off OFF"),
        (None, " ~ null Null NULL"),
        (math.nan, ".nan .NaN .NAN"),
        (math.inf, ".inf .Inf .INF +.inf +.Inf +.INF"),
        (-math.inf, "-.inf -.Inf -.INF"),
    )
    for word in words.split(" ")
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TYPES: dict[str, tuple[type, ...]] = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}


# The cache also makes the thousands of `name`s in a file one string.
@functools.lru_cache(maxsize=8192)
def resolve(text: str) -> Any:
    """The value of a scalar that has neither quotes nor a tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if text[0] == "." and re.search(r"(?<![0-9])_|_(?![0-9])", text):
        return text
    if match := _INTEGER.fullmatch(digits):
        number = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= number < 2 ** (63 if digits[0] == "+" else 64):
            return number
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def resolve_tagged(text: str, tag: str) -> Any:
    """Raises ValueError. A tag that go-yaml does not know, such as CloudFormation's `!Ref`, leaves text."""
    name = tag.removeprefix(TAG)
    if name == "binary":
        return base64.b64decode("".join(text.splitlines()), validate=True).decode(errors="replace")
    if name not in _TYPES:
        return text
    if type(value := resolve(text)) not in _TYPES[name]:
        raise ValueError(text)
    return value


def whole(number: float) -> int | float:
    """Go writes 1e3 and 1.0 without a point, so the server takes them for integers."""
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def key_text(key: bool | int | float) -> str:
    if not isinstance(key, float):
        return str(key).lower()
    # Go's FormatFloat(key, 'g', -1, 32): the fewest digits that name the same float32.
    if not abs(key) < 3.4028235e38:
        return ".nan" if math.isnan(key) else ".inf" if key > 0 else "-.inf"
    packed = struct.pack("f", key)
    spellings = (f"{struct.unpack('f', packed)[0]:.{digits}e}" for digits in range(9))
    short = next(text for text in spellings if struct.pack("f", float(text)) == packed)
    return f"{Decimal(short):f}" if -4 <= int(short.partition("e")[2]) < 6 else short
