"""Take fields from data that nothing has validated. A wrong shape raises InputError, where `what` names the field."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from kubectl_secure.errors import InputError
from kubectl_secure.objects.fields import Object, dig

Address = IPv4Address | IPv6Address


def mapping(value: Any, what: str, known: tuple[str, ...] = (), type_name: str = "a mapping") -> Object:
    """With `known`, other keys are refused. Use it where a misspelt key would leave a selector that matches all."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{what} must be {type_name}")
    for key in value:
        if known and key not in known:
            raise InputError(f"{what} has the unknown field {key!r}; it takes {', '.join(known)}")
    return value


def sequence(value: Any, what: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"{what} must be a list")
    return value or []


def text(value: Any, what: str, type_name: str = "a string") -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{what} must be {type_name}")
    return value or ""


def labels(value: Any, what: str) -> dict[str, str]:
    return {str(key): text(each, f"each value of {what}") for key, each in mapping(value, what).items()}


def port_number(value: Any, what: str) -> int:
    if type(value) is not int or not 0 < value < 2**16:
        raise InputError(f"{what} must be a number from 1 to 65535")
    return value


def address(value: Any) -> Address | None:
    """None unless it is an IP address. An IPv4-mapped address is given as IPv4."""
    if not isinstance(value, str):
        return None
    try:
        parsed = ip_address(value)
    except ValueError:
        return None
    if isinstance(parsed, IPv6Address) and parsed.ipv4_mapped:
        return parsed.ipv4_mapped
    return parsed


def name_of(manifest: Object) -> str:
    return str(dig(manifest, "metadata", "name") or dig(manifest, "metadata", "generateName") or "(unnamed)")


@contextmanager
def naming_object(kind: str, namespace: str, manifest: Object) -> Iterator[None]:
    """Put the object's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{namespace}/{kind.lower()}/{name_of(manifest)}: {error.message}") from error


# These three treat a value of the wrong shape as absent, for code that must go on to check the other fields.


def mapping_or_empty(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def entries(value: Any) -> list[tuple[int, Object]]:
    """The mappings in a list, each with its index."""
    return [(index, item) for index, item in enumerate(list_or_empty(value)) if isinstance(item, dict)]


def namespace_of(manifest: Object, default: str) -> str:
    return str(dig(manifest, "metadata", "namespace") or default)
