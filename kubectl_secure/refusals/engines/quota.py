"""ResourceQuota."""

import re

from kubectl_secure.objects.quantity import RESOURCES, parse_quantity
from kubectl_secure.refusals.engines.wire import flat
from kubectl_secure.refusals.violation import Bound, Violation

_HEAD = re.compile(r"(?:failed|exceeded) quota: ([a-z0-9.-]{1,253})|insufficient quota to |status unknown for quota")


def parse(text: str) -> list[Violation]:
    text = flat(text)
    head = _HEAD.search(text)
    if not head:
        return []
    message = text[head.start() :]
    requested, used, limited = (_amounts(message, word) for word in ("requested", "used", "limited"))
    bounds = []
    for key in requested:
        room, taken = parse_quantity(limited.get(key)), parse_quantity(used.get(key))
        if (field := _field(key)) and room is not None and taken is not None:
            bounds.append(Bound(field, room - taken, is_ceiling=True, observed=parse_quantity(requested[key])))
    keys = re.findall(r"(?<![\w./-])[\w./-]+", message.partition("must specify")[2]) or requested
    fields = dict.fromkeys(filter(None, map(_field, keys)))
    paths = tuple(f"/spec/containers/0/resources/{field.replace('.', '/')}" for field in fields)
    return [Violation("quota", head[1] or "", message, paths, tuple(bounds), outage="unknown" in head[0])]


def exceeds_whole_quota(message: str) -> bool:
    """Whether the pod would not fit even in an empty namespace. A count of 0 only pauses a namespace."""
    limited = _amounts(message, "limited")
    for key, amount in _amounts(message, "requested").items():
        wanted, limit = parse_quantity(amount), parse_quantity(limited.get(key))
        is_count = key == "pods" or key.startswith("count/")
        if not is_count and wanted is not None and limit is not None and wanted > limit:
            return True
    return False


def _amounts(message: str, word: str) -> dict[str, str]:
    listed = message.partition(f" {word}: ")[2].partition(" ")[0]
    return {key: amount for key, _, amount in (item.partition("=") for item in listed.split(",")) if amount}


def _field(key: str) -> str | None:
    """A bare resource means its request."""
    field = key if "." in key else f"requests.{key}"
    side, _, resource = field.partition(".")
    return field if side in ("requests", "limits") and resource in RESOURCES else None
