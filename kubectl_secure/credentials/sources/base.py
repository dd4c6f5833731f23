"""What a source of credentials is: what it is given, what it gives back, and what it says it can do."""

import abc
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic

from kubectl_secure.api.expiry import certificate_expiry, jwt_claims
from kubectl_secure.credentials import fast_path
from kubectl_secure.errors import Refused
from kubectl_secure.terminal.flags import FlagTable, Settings

# Holds back Ctrl-C and other signals for the length of a `with` block.
PostponeSignals = Callable[[], AbstractContextManager[None]]
# What a source keeps between calls, as it is stored. Only that source knows its keys.
State = Mapping[str, Any]

LOG_IN = "log in with: kubectl secure auth login"
_LONGEST_RENEWAL_MARGIN = 60.0


@dataclass(frozen=True)
class IssuedCredential:
    """A token, a certificate with its key in PEM, or both. Times are by our own clock, in seconds since the epoch."""

    expires: float
    token: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    # The user that it names, for `auth status`.
    subject: str = ""
    # When to get the next. By default a minute before it expires, or a fifth of its life if that is less.
    renew_at: float = 0.0
    # The clock and the boot in which it was received. They show a later correction of the clock.
    received: float = 0.0
    booted_at: float = 0.0
    boot_id: str = ""

    def __post_init__(self) -> None:
        if not self.renew_at:
            margin = min(_LONGEST_RENEWAL_MARGIN, (self.expires - time.time()) / 5)
            object.__setattr__(self, "renew_at", self.expires - margin)

    def received_now(self) -> "IssuedCredential":
        return replace(self, received=time.time(), booted_at=fast_path.booted_at(), boot_id=_boot_id())

    def by_present_clock(self) -> "IssuedCredential":
        """With its times moved back as far as the clock has been set back since it was received."""
        expires = self.expires
        renew_at = self.renew_at
        same_boot = bool(self.boot_id) and self.boot_id == _boot_id()
        set_back = self.received - time.time()
        if same_boot:
            set_back = max(set_back, self.booted_at - fast_path.booted_at())
        if set_back > fast_path.CLOCK_TOLERANCE:
            expires -= set_back
            # The clock may have gone back further than can be seen. A new token needs no approval, so get one now.
            renew_at = renew_at - set_back if self.certificate else time.time() - 1
        if not same_boot:
            # A correction across a reboot cannot be measured, so the credential's own date counts too.
            stated = certificate_expiry(self.certificate) if self.certificate else jwt_claims(self.token).get("exp")
            if isinstance(stated, int | float) and stated < expires:
                renew_at -= expires - stated
                expires = stated
        return replace(self, expires=expires, renew_at=renew_at).received_now()


def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


class LoginNeeded(Refused):
    """Only a person can get the next credential, and none can be asked now."""


@dataclass(frozen=True)
class Caller:
    """The program that asks for the credential."""

    # `spec.cluster` of KUBERNETES_EXEC_INFO, which is empty unless the kubeconfig has provideClusterInfo.
    cluster: Mapping[str, Any] = field(default_factory=dict)
    # True only when stdin is a terminal that is ours to read. Otherwise, success must leave stderr empty.
    interactive: bool = False
    # Call before opening a browser or showing a device code. It raises LoginNeeded if an earlier login went
    # unanswered, and counts this one as unanswered until the source returns a credential.
    begin_login: Callable[[], None] = lambda: None
    # Whether the user typed `auth login`, and so wants a new login and no silent refresh.
    explicit_login: bool = False
    # Call while waiting for the person. It raises LoginNeeded if another caller has taken the login over.
    check_login: Callable[[], None] = lambda: None
    # The ExecCredential version that the caller or `--api-version` asks for, if either does.
    api_version: str | None = None


@dataclass
class SourceState:
    """What a source remembers between calls, such as a refresh token. It is encrypted at rest, and must be JSON."""

    state: dict[str, Any] = field(repr=False)
    # The state is saved when the source returns or raises. Call this too as soon as it holds something irreplaceable.
    save: Callable[[], None]
    # Use it around a request whose response must not be lost.
    uninterrupted: PostponeSignals = nullcontext
    # Set it before `save` when a login may be another person's. The session's other credentials are then dropped.
    person_changed: bool = False


class Source(abc.ABC, Generic[Settings]):
    """One way to get a credential. Making one does no I/O.

    A source must have the five class variables that have no default, `label`, `identity` and `obtain`. The defaults
    of the rest describe a credential that comes without a person's help and cannot be revoked.
    """

    # The word that follows `credential`.
    kind: ClassVar[str]
    # For help: a line in the list of sources, what follows the source's name in its usage line, and the text.
    summary: ClassVar[str]
    usage: ClassVar[str]
    help: ClassVar[str]
    flags: ClassVar[FlagTable[Any]]

    # It asks the cluster as the user of another context, and so takes kubectl's global flags.
    uses_context: ClassVar[bool] = False
    # It runs the plugin that follows `--`. That plugin's whole environment and cluster may then pick the account.
    wraps_plugin: ClassVar[bool] = False
    # `revoke` may have something to do. A record that is removed unread may then leave a working credential behind.
    can_revoke: ClassVar[bool] = False
    # Someone must approve each credential. Its record needs a store that outlives a reboot, and is never pruned.
    needs_approval: ClassVar[bool] = False
    # The most records that are kept for one stanza, if its identity may never be the same twice.
    max_records: ClassVar[float] = math.inf

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abc.abstractmethod
    def label(self) -> str:
        """For `auth status`: where the credential comes from. It holds no secret."""

    # Which credential is wanted.

    @abc.abstractmethod
    def identity(self, caller: Caller) -> Mapping[str, Any]:
        """All that picks who we are, as JSON. Calls with the same identity share a record and a lock.

        Its digest is the record's name, so a change to it makes every stored record of this source a cache miss.
        """

    def variant(self, caller: Caller) -> str:
        """Which of the session's credentials is wanted, where one session gives several."""
        return ""

    def variables(self) -> Sequence[str]:
        """Those that `identity` reads, as names or `PREFIX*`. The fast path answers only while they are unchanged."""
        return ()

    def files(self) -> Sequence[str]:
        """Those that `identity` reads, present or not. The fast path answers only while they are unchanged."""
        return ()

    def inputs_are_listed(self) -> bool:
        """False when `identity` reads more than `variables` and `files`, which rules out the fast path."""
        return True

    def cacheable(self) -> bool:
        """False when `identity` cannot tell who the next credential would name. Nothing is then kept."""
        return True

    # Getting it.

    @abc.abstractmethod
    def obtain(self, session: SourceState, caller: Caller) -> IssuedCredential:
        """A new credential. If this fails while the old one is still valid, the old one is served.

        It runs under the identity's lock, so never twice at once. Every wait in it must be bounded.
        """

    @property
    def longest_wait(self) -> float:
        """The most seconds that `obtain` can take, which is how long other callers wait for the lock."""
        return 120.0

    @property
    def is_login(self) -> bool:
        """Whether the person who logs in decides the identity. There must never be two records of such a login."""
        return False

    def has_display(self) -> bool:
        """Whether a login would open a browser in front of the user."""
        return False

    # What its stored state means.

    def can_refresh(self, state: State) -> bool:
        """Whether the next credential comes with nobody logging in or approving."""
        return not self.needs_approval

    def revoke(self, state: State) -> bool:
        """For `auth logout`. True if the issuer has revoked something, and False if there is no way to ask."""
        return False

    def logout_note(self, state: State, *, revoked: bool) -> str:
        """What the user should know after a logout that went without error."""
        return ""

    def holds_login(self, state: State) -> bool:
        """Whether a person has logged in, and the session has not ended."""
        return False

    def logged_in_user(self, state: State) -> str | None:
        """The issuer's name for the person who logged in, if it is known."""
        return None

    def has_other_scopes(self, state: State) -> bool:
        """Whether the session has another stanza's scopes, which can make a token valid for another cluster."""
        return False

    def is_waiting_for_approval(self, state: State) -> bool:
        return False

    def state_expires(self, state: State) -> float:
        """Until when the state is needed, to refresh or to revoke. After that, an expired record is pruned."""
        return 0.0
