"""ResourceQuota."""

import re
from decimal import Decimal

from kubectl_secure.objects.quantity import RESOURCES, parse_quantity
from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.violation import Bound, Violation

_HEAD = re.compile(
    r"(?:failed|exceeded) quota: (?P<quota>[a-z0-9.-]{1,253})"
    r"|insufficient quota to |(?P<outage>status unknown for quota)"
)
_QUOTA_KEY = re.compile(r"(?<![\w./-])[\w./-]+")


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    message = text[head.start() :]
    quota = head["quota"] or ""
    return [Violation("quota", quota, message, _paths(message), _bounds(message), outage=bool(head["outage"]))]


def exceeds_whole_quota(message: str) -> bool:
    """Whether the pod would not fit even in an empty namespace. A count of 0 only pauses a namespace."""
    limited = _amounts(message, "limited")
    for key, requested in _amounts(message, "requested").items():
        limit = limited.get(key)
        is_count = key == "pods" or key.startswith("count/")
        if not is_count and requested is not None and limit is not None and requested > limit:
            return True
    return False


def _paths(message: str) -> tuple[str, ...]:
    unspecified = _QUOTA_KEY.findall(message.partition("must specify")[2])
    paths = []
    for key in unspecified or _amounts(message, "requested"):
        field = _resource_field(key)
        if field:
            paths.append(f"/spec/containers/0/resources/{field.replace('.', '/')}")
    return tuple(dict.fromkeys(paths))


def _bounds(message: str) -> tuple[Bound, ...]:
    """What the quota has left is the most that the pod may ask for."""
    used_amounts = _amounts(message, "used")
    limits = _amounts(message, "limited")
    bounds = []
    for key, requested in _amounts(message, "requested").items():
        field = _resource_field(key)
        used = used_amounts.get(key)
        limit = limits.get(key)
        if field and used is not None and limit is not None:
            bounds.append(Bound(field, limit - used, is_maximum=True, observed=requested))
    return tuple(bounds)


def _amounts(message: str, heading: str) -> dict[str, Decimal | None]:
    """From a part such as ` used: limits.cpu=1,pods=3`. An amount that is no quantity is None."""
    listed = message.partition(f" {heading}: ")[2].partition(" ")[0]
    amounts = {}
    for item in listed.split(","):
        key, _, amount = item.partition("=")
        if amount:
            amounts[key] = parse_quantity(amount)
    return amounts


def _resource_field(key: str) -> str | None:
    """The container's field that a quota's key counts, such as `limits.cpu`. A bare resource means its request."""
    field = key if "." in key else f"requests.{key}"
    section, _, resource = field.partition(".")
    if section in ("requests", "limits") and resource in RESOURCES:
        return field
    return None
