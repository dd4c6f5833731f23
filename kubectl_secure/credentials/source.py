"""What a source of credentials is given, and what it gives back."""

import abc
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kubectl_secure.api.expiry import certificate_expiry, jwt_claims
from kubectl_secure.credentials import hit
from kubectl_secure.errors import Refused

Shield = Callable[[], AbstractContextManager[None]]
_LONGEST_MARGIN = 60.0


@dataclass(frozen=True)
class Issued:
    """A token, a certificate with its key in PEM, or both. Times are by our own clock, in seconds since the epoch."""

    expires: float
    token: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    # Who it says the holder is, for `auth status`.
    subject: str = ""
    # When to get the next. By default a minute before it expires, or a fifth of its life if that is less.
    renew_at: float = 0.0
    # The clock when it came, by which a later correction of the clock is noticed.
    received: float = 0.0
    booted_at: float = 0.0
    boot_id: str = ""

    def __post_init__(self) -> None:
        if not self.renew_at:
            margin = min(_LONGEST_MARGIN, (self.expires - time.time()) / 5)
            object.__setattr__(self, "renew_at", self.expires - margin)

    def stamped(self) -> "Issued":
        return replace(self, received=time.time(), booted_at=hit.booted_at(), boot_id=_boot_id())

    def by_present_clock(self) -> "Issued":
        """With its times moved back as far as the clock has been set back since it came."""
        expires, renew_at = self.expires, self.renew_at
        same_boot = bool(self.boot_id) and self.boot_id == _boot_id()
        set_back = max(self.received - time.time(), self.booted_at - hit.booted_at() if same_boot else 0)
        if set_back > hit.CLOCK_TOLERANCE:
            expires -= set_back
            # The clock may have gone back further than can be seen, and a new token needs no approval.
            renew_at = renew_at - set_back if self.certificate else time.time() - 1
        if not same_boot:
            # A correction across a reboot cannot be measured, so the credential's own date counts too.
            stated = certificate_expiry(self.certificate) if self.certificate else jwt_claims(self.token).get("exp")
            if isinstance(stated, int | float) and stated < expires:
                expires, renew_at = stated, renew_at - (expires - stated)
        return replace(self, expires=expires, renew_at=renew_at).stamped()


def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


class LoginNeeded(Refused):
    """Only a person can get the next credential, and none can be asked now."""


@dataclass(frozen=True)
class Caller:
    # `spec.cluster` of KUBERNETES_EXEC_INFO, which is empty unless the kubeconfig has provideClusterInfo.
    cluster: Mapping[str, Any]
    # True only when stdin is a terminal that is ours to read. Otherwise, success must leave stderr empty.
    interactive: bool
    # Call before opening a browser or showing a device code. It raises LoginNeeded if an earlier login went
    # unanswered, and counts this one as unanswered until the source returns a credential.
    begin_login: Callable[[], None]
    # Whether the user typed `auth login`, and so wants a new login and no silent refresh.
    explicit_login: bool = False
    # Call while waiting for the person. It raises LoginNeeded if another caller has taken the login over.
    check_login: Callable[[], None] = lambda: None


class Session:
    """What a source remembers between calls, such as a refresh token. It is encrypted at rest, and must be JSON."""

    def __init__(self, state: dict[str, Any], save: Callable[[], None], uninterrupted: Shield = nullcontext) -> None:
        self.state = state
        # Holds back Ctrl-C and the like, around a request whose answer must not be lost.
        self.uninterrupted = uninterrupted
        # It is saved when the source returns or raises. Call this too the moment it holds what cannot be had again.
        self.save = save
        # Set it before `save` when a login may be another person's. The session's other credentials are then dropped.
        self.person_changed = False


class Source(abc.ABC):
    """`obtain` runs under the identity's lock, so never twice at once. Every wait in it must be bounded."""

    kind: str
    # For `auth status`: where the credential comes from. No secret.
    label: str
    # It cannot be had again by logging in, so it needs a store that outlives a logout or a reboot.
    durable = False
    # Whoever logs in decides the identity, so there must never be two records of it.
    is_login = False
    # The longest that `obtain` can take, which is how long the other callers wait for it.
    patience = 120.0

    @abc.abstractmethod
    def identity(self, caller: Caller) -> Mapping[str, Any]:
        """All that picks who we are, as JSON. Calls with the same identity share a session and a lock."""

    def variant(self, caller: Caller) -> str:
        """Which of the session's credentials is wanted, where one session gives several."""
        return ""

    def has_display(self) -> bool:
        """Whether a login would open a browser in front of the user."""
        return False

    def has_other_scopes(self, state: Mapping[str, Any]) -> bool:
        """Whether the session has another stanza's scopes, which can make a token valid for another cluster."""
        return False

    def cacheable(self) -> bool:
        """False when `identity` cannot tell who the next credential would name. Nothing is then kept."""
        return True

    def inputs_are_listed(self) -> bool:
        """False when `identity` reads more than `variables` and `files`, so that each call must work it out."""
        return True

    def variables(self) -> Sequence[str]:
        """Those that `identity` was read from, as patterns for `hit.environment`. No other can spoil a hit."""
        return ()

    def files(self) -> Sequence[str]:
        """The files, present or not, that `identity` was read from. A hit is served only while they are unchanged."""
        return ()

    @abc.abstractmethod
    def obtain(self, session: Session, caller: Caller) -> Issued:
        """A new credential. If this fails while the old one is still good, the old one is served."""

    def revoke(self, state: Mapping[str, Any]) -> bool:
        """For `auth logout`. True if the issuer has revoked something, and False if there is no way to ask."""
        return False
