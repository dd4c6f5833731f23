"""Kubernetes resource quantities. The `kubernetes` package has a parser too, and costs 300 ms to import."""

import math
import re
from decimal import Decimal

RESOURCES = ("cpu", "memory", "ephemeral-storage")
_SUFFIXES = {suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)}
_SUFFIXES |= {f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)}
_QUANTITY = re.compile(r"(\+?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30}))(?:([eE][-+]?[0-9]{1,2})|([a-zA-Z]{0,2}))")


def parse_quantity(text: object) -> Decimal | None:
    """The amount in cores or bytes, or None for what is not a non-negative quantity."""
    match = _QUANTITY.fullmatch(str(text))
    if not match or (match[3] or "") not in _SUFFIXES:
        return None
    return Decimal(match[1] + (match[2] or "")) * _SUFFIXES[match[3] or ""]


def format_quantity(resource: str, amount: Decimal, *, round_up: bool = False) -> str:
    """In the unit that people use for it, rounded so as to stay on the right side of a bound."""
    if resource == "cpu":
        unit = "m"
    elif amount >= 10 * _SUFFIXES["Mi"]:
        unit = next((unit for unit in ("Gi", "Mi", "G", "M") if amount % _SUFFIXES[unit] == 0), "Mi")
    else:
        unit = next((unit for unit in ("Mi", "M", "Ki") if amount % _SUFFIXES[unit] == 0), "")
    count = amount / _SUFFIXES[unit]
    return f"{math.ceil(count) if round_up else math.floor(count)}{unit}"
