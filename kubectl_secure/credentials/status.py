"""`auth status`: each stored identity, and each user of this plugin that has none."""

import enum
import json
import time
from dataclasses import dataclass, field
from typing import Any

from kubectl_secure.credentials.sources.base import LOG_IN
from kubectl_secure.credentials.store.attempts import Attempts
from kubectl_secure.credentials.store.record import Record
from kubectl_secure.credentials.store.stores import RecordFile, find_records
from kubectl_secure.credentials.users import PluginUser, call_of, owners, plugin_users
from kubectl_secure.errors import Failure
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.terminal.console import console, printable

_YEAR_9999 = 253402300799


class CredentialState(enum.Enum):
    """JSON has the name in lower case, and text has the value."""

    VALID = "valid"
    EXPIRED = "expired"
    PENDING = "waiting for approval"
    ABSENT = "not logged in"
    LOCKED = "unknown, since the OS keyring is locked or out of reach"
    UNREADABLE = "damaged, or under another key; the next login replaces it"


@dataclass
class IdentityStatus:
    """It is filled field by field from a record, so that it holds no secret."""

    users: list[str]
    state: CredentialState
    has_unanswered_login: bool
    file: RecordFile | None = None
    kind: str | None = None
    source: str | None = None
    subjects: list[str] = field(default_factory=list)
    expires: float | None = None
    can_refresh: bool | None = None

    def as_json(self) -> dict[str, Any]:
        store = None
        if self.file:
            store = {"kind": self.file.kind, "description": self.file.description, "file": str(self.file.path)}
        return {
            "who": ", ".join(self.subjects) or None,
            "kind": self.kind,
            "source": self.source,
            "users": self.users,
            "state": self.state.name.lower(),
            "expires": _timestamp(self.expires) if self.expires else None,
            "canRefresh": self.can_refresh,
            "unansweredLogin": self.has_unanswered_login,
            "store": store,
        }

    def as_text(self) -> str:
        lines = {
            "Who": ", ".join(self.subjects),
            "Source": self.source,
            "Users": ", ".join(self.users) or "none in this kubeconfig",
            "State": self.state.value,
        }
        if self.expires:
            lines["Expires"] = f"{_timestamp(self.expires)} ({_relative_time(self.expires - time.time())})"
        if self.can_refresh is not None:
            lines["Refresh"] = "by itself" if self.can_refresh else "needs a person"
        if self.file:
            lines["Stored"] = self.file.description
        if self.has_unanswered_login:
            lines["Login"] = f"the last was not completed; {LOG_IN}"
        text = ""
        for label, value in lines.items():
            if value:
                one_line = " ".join(printable(value).split())
                text += f"{label + ':':<9}{one_line}\n"
        return text


@dataclass(frozen=True)
class AuthStatus:
    identities: list[IdentityStatus]
    keyring_locked: bool

    def as_json(self) -> str:
        identities = [identity.as_json() for identity in self.identities]
        return json.dumps({"identities": identities, "keyringLocked": self.keyring_locked}, indent=4) + "\n"

    def as_text(self) -> str:
        return "\n".join(identity.as_text() for identity in self.identities)


def auth_status(flags: GlobalFlags, only_user: str | None) -> AuthStatus:
    files = find_records(interactive=False)
    users = plugin_users(flags)
    identities = [_stored_identity(file, users) for file in files]
    with_record = {name for identity in identities for name in identity.users}
    identities += [_absent_identity(user) for user in users if user.name not in with_record]
    if only_user is not None:
        identities = [identity for identity in identities if only_user in identity.users]
    return AuthStatus(identities, keyring_locked=any(file.locked for file in files))


def _stored_identity(file: RecordFile, users: list[PluginUser]) -> IdentityStatus:
    record = file.read()
    identity = IdentityStatus(
        users=[user.name for user in owners(users, file.name, record)],
        state=CredentialState.LOCKED if file.locked else CredentialState.UNREADABLE,
        has_unanswered_login=Attempts(file.name).has_unanswered_login,
        file=file,
    )
    if record:
        _fill_from_record(identity, record)
    return identity


def _fill_from_record(identity: IdentityStatus, record: Record) -> None:
    source = record.source()
    identity.kind = record.kind
    identity.source = record.label
    identity.subjects = sorted({issued.subject for issued in record.issued.values()} - {""})
    identity.expires = max((issued.by_present_clock().expires for issued in record.issued.values()), default=None)
    identity.can_refresh = source.can_refresh(record.state) if source else None
    if identity.expires and identity.expires > time.time():
        identity.state = CredentialState.VALID
    elif source and source.is_waiting_for_approval(record.state):
        identity.state = CredentialState.PENDING
    elif identity.expires or record.state:
        identity.state = CredentialState.EXPIRED
    else:
        identity.state = CredentialState.ABSENT


def _absent_identity(user: PluginUser) -> IdentityStatus:
    unanswered = any(Attempts(name).has_unanswered_login for name in user.records)
    identity = IdentityStatus([user.name], CredentialState.ABSENT, unanswered)
    try:
        source = call_of(user.stanza).source
    except Failure as error:
        console.warn(f"the stanza of user {user.name!r} cannot work: {error.message}")
    else:
        identity.kind = source.kind
        identity.source = source.label
    return identity


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(seconds, _YEAR_9999)))


def _relative_time(seconds: float) -> str:
    """As in `in 5m` or `3d ago`, in the largest unit of which there are at least two."""
    size = abs(seconds)
    amount = f"{size // 1:.0f}s"
    for unit, length in (("m", 60), ("h", 3600), ("d", 86400)):
        if size >= 2 * length:
            amount = f"{size // length:.0f}{unit}"
    return f"in {amount}" if seconds > 0 else f"{amount} ago"
