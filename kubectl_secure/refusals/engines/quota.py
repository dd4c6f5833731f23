"""ResourceQuota."""

import re
from decimal import Decimal

from kubectl_secure.objects.quantity import RESOURCES, parse_quantity
from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.requirement import Relation, Requirement, only
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.refusals.vocabulary import CONTAINER

_HEAD = re.compile(
    r"(?:failed|exceeded) quota: (?P<quota>[a-z0-9.-]{1,253})"
    r"|insufficient quota to |(?P<outage>status unknown for quota)"
)
_SCOPE_FIELDS = {"PriorityClass": "/spec/priorityClassName", "Terminating": "/spec/activeDeadlineSeconds"}
_QUOTA_KEY = re.compile(r"(?<![\w./-])[\w./-]+")


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    message = text[head.start() :]
    quota = head["quota"] or ""
    requirements = only(*_unspecified(message), *_room_left(message), *_scopes(message))
    return [
        Violation("quota", quota, message, requirements, complete=True, is_formal=True, outage=bool(head["outage"]))
    ]


def exceeds_whole_quota(message: str) -> bool:
    """Whether the pod would not fit even in an empty namespace. A count of 0 only pauses a namespace."""
    limited = _amounts(message, "limited")
    for key, requested in _amounts(message, "requested").items():
        limit = limited.get(key)
        is_count = key == "pods" or key.startswith("count/")
        if not is_count and requested is not None and limit is not None and requested > limit:
            return True
    return False


def _unspecified(message: str) -> list[Requirement]:
    paths = map(_resource_path, _QUOTA_KEY.findall(message.partition("must specify")[2]))
    return [Requirement(path, Relation.PRESENT) for path in dict.fromkeys(paths) if path]


def _room_left(message: str) -> list[Requirement]:
    used_amounts = _amounts(message, "used")
    limits = _amounts(message, "limited")
    bounds = []
    for key, requested in _amounts(message, "requested").items():
        path = _resource_path(key)
        used = used_amounts.get(key)
        limit = limits.get(key)
        if path and used is not None and limit is not None:
            bounds.append(Requirement(path, Relation.AT_MOST, limit - used, observed=requested, temporary=True))
    return bounds


def _scopes(message: str) -> list[Requirement]:
    """The server may be set up to admit pods of some scopes only where a quota covers them."""
    listed = message.partition("to match these scopes")[2]
    return [Requirement(path) for scope, path in _SCOPE_FIELDS.items() if scope in listed]


def _amounts(message: str, heading: str) -> dict[str, Decimal | None]:
    """From a part such as ` used: limits.cpu=1,pods=3`. An amount that is no quantity is None."""
    listed = message.partition(f" {heading}: ")[2].partition(" ")[0]
    amounts = {}
    for item in listed.split(","):
        key, _, amount = item.partition("=")
        if amount:
            amounts[key] = parse_quantity(amount)
    return amounts


def _resource_path(key: str) -> str | None:
    """The container's field that a quota's key counts, such as `limits.cpu`. A bare resource means its request."""
    field = key if "." in key else f"requests.{key}"
    section, _, resource = field.partition(".")
    if section in ("requests", "limits") and resource in RESOURCES:
        return f"{CONTAINER}/resources/{section}/{resource}"
    return None
