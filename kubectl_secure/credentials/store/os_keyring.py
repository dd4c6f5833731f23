"""The one small key that lives in the OS keyring. It is written once, and every call has a deadline."""

import base64
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from kubectl_secure.api.parallel import Background
from kubectl_secure.credentials.store.folders import has_home
from kubectl_secure.errors import Unavailable

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

T = TypeVar("T")
SERVICE = "kubectl-secure"
ACCOUNT = "store-key"
UNATTENDED_SECONDS = 8.0
PROMPT_SECONDS = 60.0  # For someone at a terminal, who may be typing the keyring's password.
# Discovery also offers what other packages have installed, and some of those store in plain text.
_TRUSTED = tuple(f"keyring.backends.{name}" for name in ("SecretService", "macOS", "kwallet", "libsecret"))


class KeyringLocked(Unavailable):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"the OS keyring is locked or does not answer ({why})",
            "unlock it, or add --token-cache-storage=memory to the stanza to do without it",
        )


def store_key(*, create: bool, interactive: bool) -> bytes | None:
    """None when there is no keyring, or no key and none is to be made. A locked keyring is neither of those."""
    if not has_home():
        return None  # The keyring library cannot start without one.
    seconds = PROMPT_SECONDS if interactive else UNATTENDED_SECONDS
    return _within(seconds, lambda: _read_or_make(create))


def _read_or_make(create: bool) -> bytes | None:
    import keyring.errors

    backend = _trusted_backend()
    if not backend:
        return None
    try:
        text = backend.get_password(SERVICE, ACCOUNT)
    except keyring.errors.InitError:  # The service runs, and nobody has ever made a keyring in it.
        return None
    if text is None and create:
        backend.set_password(SERVICE, ACCOUNT, base64.b64encode(os.urandom(32)).decode())
        text = backend.get_password(SERVICE, ACCOUNT)
    key = base64.b64decode(text) if text else None
    if key is not None and len(key) != 32:
        raise ValueError(f"its entry {SERVICE}/{ACCOUNT} is damaged; delete that entry")
    return key


def _trusted_backend() -> "KeyringBackend | None":
    import keyring

    chosen = keyring.get_keyring()
    candidates = getattr(chosen, "backends", [chosen])  # keyring's ChainerBackend wraps several.
    return next((backend for backend in candidates if type(backend).__module__ in _TRUSTED), None)


def _within(seconds: float, call: Callable[[], T]) -> T:
    attempt = Background(call)
    if not attempt.done_within(seconds):
        raise KeyringLocked(f"no answer in {seconds:g} s")
    try:
        return attempt.result()
    except Exception as error:  # Each backend raises its own exceptions, and D-Bus has more.
        raise KeyringLocked(str(error) or type(error).__name__) from error
