"""Read a duration as kubectl's flags spell it."""

import re

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"([0-9]{1,7}(?:\.[0-9]{1,9})?)(ms|s|m|h)"
_LONGEST = 365 * 24 * 3600


def parse_duration(text: str) -> float:
    """Go's form, as in `1m30s`. A bare number is seconds."""
    spelled = text + "s" if text[-1:].isdecimal() and not re.search("[a-z]", text) else text
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, spelled))
    if not re.fullmatch(f"(?:{_PART})+", spelled) or seconds > _LONGEST:
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m or 1h30m, of at most a year")
    return seconds
