"""Take fields from an object that no API server has validated."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from kubectl_secure.errors import InputError
from kubectl_secure.objects.fields import Object, dig

Address = IPv4Address | IPv6Address


def mapping(value: Any, what: str, known: tuple[str, ...] = ()) -> Object:
    """Give `known` where a misspelt key would leave the mapping empty, which means "everything"."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a mapping")
    for key in value if known else ():
        if key not in known:
            raise InputError(f"{what} has the unknown field {key!r}; it takes {', '.join(known)}")
    return value


def sequence(value: Any, what: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"{what} must be a list")
    return value or []


def text(value: Any, what: str) -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{what} must be a string")
    return value or ""


def labels(value: Any, what: str) -> dict[str, str]:
    return {str(key): text(each, f"each value of {what}") for key, each in mapping(value, what).items()}


def port_number(value: Any, what: str) -> int:
    if type(value) is not int or not 0 < value < 2**16:
        raise InputError(f"{what} must be a number from 1 to 65535")
    return value


def address(value: Any) -> Address | None:
    try:
        found = ip_address(value) if isinstance(value, str) else None
    except ValueError:
        return None
    return (found.ipv4_mapped or found) if isinstance(found, IPv6Address) else found


def name_of(manifest: Object) -> str:
    return str(dig(manifest, "metadata", "name") or dig(manifest, "metadata", "generateName") or "(unnamed)")


@contextmanager
def blaming(kind: str, namespace: str, manifest: Object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{namespace}/{kind.lower()}/{name_of(manifest)}: {error.message}") from error


# These three take what has the wrong shape for absent, for code that must judge whatever else is there.


def mapping_or_empty(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def entries(value: Any) -> list[tuple[int, Object]]:
    return [(index, item) for index, item in enumerate(list_or_empty(value)) if isinstance(item, dict)]
