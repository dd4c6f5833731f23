"""`kubectl secure auth status`"""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import click

from kubectl_secure.cli.argv import Command
from kubectl_secure.cli.auth.selection import read_call, refuse_other_identity, select
from kubectl_secure.cli.auth.users import PluginUser, owners, plugin_users
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.credentials.attempts import LOG_IN, Attempts
from kubectl_secure.credentials.inventory import Holding, holdings
from kubectl_secure.credentials.record import Record
from kubectl_secure.credentials.sources.oidc.settings import MACHINE_GRANTS
from kubectl_secure.errors import Failure
from kubectl_secure.terminal.console import console, printable
from kubectl_secure.terminal.stdio import print_text

_STATES = {
    "valid": "valid",
    "expired": "expired",
    "pending": "waiting for approval",
    "absent": "not logged in",
    "locked": "unknown, since the OS keyring is locked or out of reach",
    "unreadable": "damaged, or under another key; the next login replaces it",
}
_YEAR_9999 = 253402300799


@dataclass
class Row:
    """Built field by field from a record, so that no secret can come along."""

    users: list[str]
    state: str
    unanswered: bool
    kind: str | None = None
    source: str | None = None
    subjects: list[str] = field(default_factory=list)
    expires: float | None = None
    can_refresh: bool | None = None
    holding: Holding | None = None

    def as_json(self) -> dict[str, Any]:
        holding = self.holding
        return {
            "who": ", ".join(self.subjects) or None,
            "kind": self.kind,
            "source": self.source,
            "users": self.users,
            "state": self.state,
            "expires": self.expires and time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(self.expires, _YEAR_9999))),
            "canRefresh": self.can_refresh,
            "unansweredLogin": self.unanswered,
            "store": holding and {"kind": holding.kind, "description": holding.description, "file": str(holding.file)},
        }

    def as_text(self) -> str:
        fields = self.as_json()
        lines = {
            "Who": fields["who"],
            "Source": self.source,
            "Users": ", ".join(self.users) or "none in this kubeconfig",
            "State": _STATES[self.state],
            "Expires": self.expires and f"{fields['expires']} ({_distance(self.expires - time.time())})",
            "Refresh": {True: "by itself", False: "needs a person", None: None}[self.can_refresh],
            "Stored": self.holding and self.holding.description,
            "Login": self.unanswered and f"the last was not completed; {LOG_IN}",
        }
        return "".join(
            f"{label + ':':<9}{' '.join(printable(str(value)).split())}\n" for label, value in lines.items() if value
        )


@click.command(cls=Command, options_metavar="[--context NAME | --user NAME] [-o json]")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON.")
def command(**params: Any) -> None:
    """List each identity: who it is, where it is stored, and when it expires. No secret is shown, and no login begun.

    \b
    Examples:
      kubectl secure auth status
      kubectl secure auth status --context prod -o json
    """
    flags = global_flags(params)
    refuse_other_identity(flags)
    only = None
    if flags.context or flags.user:
        selection = select(flags)
        selection.require_stanza()
        only = selection.user.name
    found = holdings(interactive=False)
    rows = [row for row in _rows(found, plugin_users(flags)) if only is None or only in row.users]
    if params["output"]:
        locked = any(holding.locked for holding in found)
        print_text(
            json.dumps({"identities": [row.as_json() for row in rows], "keyringLocked": locked}, indent=4) + "\n"
        )
    elif rows:
        print_text("\n".join(row.as_text() for row in rows))
    else:
        console.note("nothing is stored, and no user calls this plugin; see kubectl secure auth setup --help")


def _rows(found: list[Holding], users: list[PluginUser]) -> Iterator[Row]:
    shown: set[str] = set()
    for holding in found:
        record = holding.read()
        names = [user.name for user in owners(users, holding.name, record)]
        shown.update(names)
        row = Row(names, "locked" if holding.locked else "unreadable", Attempts(holding.name).unanswered)
        row.holding = holding
        if record:
            _describe(row, record)
        yield row
    for user in users:
        if user.name not in shown:
            row = Row([user.name], "absent", any(Attempts(name).unanswered for name in user.records))
            try:
                source = read_call(user.stanza.arguments).source
                row.kind, row.source = source.kind, source.label
            except Failure as error:
                console.warn(f"the stanza of user {user.name!r} cannot work: {error.message}")
            yield row


def _describe(row: Row, record: Record) -> None:
    row.kind, row.source = record.kind, record.label
    row.subjects = sorted({issued.subject for issued in record.issued.values()} - {""})
    row.expires = max((issued.by_present_clock().expires for issued in record.issued.values()), default=None)
    row.can_refresh = _can_refresh(record)
    if row.expires and row.expires > time.time():
        row.state = "valid"
    else:
        row.state = "pending" if "pending" in record.state else "expired" if row.expires or record.state else "absent"


def _can_refresh(record: Record) -> bool:
    """Whether the next credential comes with nobody logging in or approving."""
    if record.kind != "oidc":
        return record.kind != "certificate"
    return "refresh_token" in record.state or any(
        word.endswith(MACHINE_GRANTS) for call in record.calls for word in call
    )


def _distance(seconds: float) -> str:
    size = abs(seconds)
    unit, length = next((pair for pair in (("d", 86400), ("h", 3600), ("m", 60)) if size >= 2 * pair[1]), ("s", 1))
    return f"in {size // length:.0f}{unit}" if seconds > 0 else f"{size // length:.0f}{unit} ago"
