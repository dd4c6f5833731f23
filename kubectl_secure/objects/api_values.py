"""The values that security fields take. The models call them strings, and a template hides some from the server."""

import re
from typing import Any

_PROFILES = ("RuntimeDefault", "Localhost", "Unconfined")
# By the field's name, or for a profile's `type`, by its parent's.
ALLOWED: dict[str, tuple[str, ...]] = {
    "appArmorProfile": _PROFILES,
    "seccompProfile": _PROFILES,
    "procMount": ("Default", "Unmasked"),
    "fsGroupChangePolicy": ("Always", "OnRootMismatch"),
    "seLinuxChangePolicy": ("MountOption", "Recursive"),
    "supplementalGroupsPolicy": ("Merge", "Strict"),
}
# Model and field: the row of ALLOWED.
FIELDS = {
    ("V1AppArmorProfile", "type"): "appArmorProfile",
    ("V1SeccompProfile", "type"): "seccompProfile",
    ("V1SecurityContext", "procMount"): "procMount",
    ("V1PodSecurityContext", "fsGroupChangePolicy"): "fsGroupChangePolicy",
    ("V1PodSecurityContext", "seLinuxChangePolicy"): "seLinuxChangePolicy",
    ("V1PodSecurityContext", "supplementalGroupsPolicy"): "supplementalGroupsPolicy",
}
# Writing one of these in place of its misspelling loosens nothing.
CONFINING = ("Default", "RuntimeDefault")
# The names of Go's constants, which the API's documentation once gave as values, and the old annotations' value.
_ALIASES = {"defaultprocmount": "default", "unmaskedprocmount": "unmasked", "dockerdefault": "runtimedefault"}


def plain(word: Any) -> str:
    return re.sub(r"[-_/ ]", "", str(word)).lower()


def respell(row: str, value: Any) -> str | None:
    """The allowed value that this one can only have meant."""
    word = plain(value)
    return next((allowed for allowed in ALLOWED[row] if plain(allowed) == _ALIASES.get(word, word)), None)
