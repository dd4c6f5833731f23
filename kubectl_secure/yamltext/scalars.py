"""Scalars as kubectl reads them: go-yaml v2's `resolve`, and then sigs.k8s.io/yaml's trip through JSON."""

import base64
import functools
import math
import re
import struct
from decimal import Decimal
from typing import Any

TAG_PREFIX = "tag:yaml.org,2002:"
_KEYWORDS: dict[str, Any] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **dict.fromkeys((".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"), math.inf),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_UNDERSCORE_NOT_BETWEEN_DIGITS = re.compile(r"(?<![0-9])_|_(?![0-9])")
_TYPES_OF_TAG: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "float": (int, float),
    "null": (type(None),),
}
_MAX_FLOAT32 = 3.4028235e38


# The cache also saves memory, since the thousands of `name` keys in a file become one string.
@functools.lru_cache(maxsize=8192)
def resolve(text: str) -> Any:
    """The value of a scalar that has neither quotes nor a tag."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if text[0] == "." and _UNDERSCORE_NOT_BETWEEN_DIGITS.search(text):
        return text
    digits = text.replace("_", "")
    integer = _INTEGER.fullmatch(digits)
    if integer:
        number = int(digits, 8 if integer["octal"] else 0)
        # Go tries int64 and then uint64, which takes no sign.
        limit = 2**63 if digits[0] == "+" else 2**64
        if -(2**63) <= number < limit:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def resolve_tagged(text: str, tag: str) -> Any:
    """Raises ValueError. A tag that go-yaml does not know, such as CloudFormation's `!Ref`, leaves text."""
    name = tag.removeprefix(TAG_PREFIX)
    if name == "binary":
        return base64.b64decode("".join(text.splitlines()), validate=True).decode(errors="replace")
    if name not in _TYPES_OF_TAG:
        return text
    value = resolve(text)
    if type(value) not in _TYPES_OF_TAG[name]:
        raise ValueError(text)
    return value


def int_if_whole(number: float) -> int | float:
    """Go writes 1e3 and 1.0 without a point, so the server takes them for integers."""
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def key_text(key: bool | int | float) -> str:
    """The JSON key that kubectl makes of a YAML key that is not a string."""
    if not isinstance(key, float):
        return str(key).lower()
    if math.isnan(key):
        return ".nan"
    if abs(key) >= _MAX_FLOAT32:
        return ".inf" if key > 0 else "-.inf"
    # Go's FormatFloat(key, 'g', -1, 32): the fewest digits that name the same float32.
    packed = struct.pack("f", key)
    [rounded] = struct.unpack("f", packed)
    candidates = (f"{rounded:.{digits}e}" for digits in range(9))
    shortest = next(text for text in candidates if struct.pack("f", float(text)) == packed)
    exponent = int(shortest.partition("e")[2])
    return f"{Decimal(shortest):f}" if -4 <= exponent < 6 else shortest
