"""The `exec` stanza that calls us: recognise one, write one, and run code in its environment."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kubectl_secure.exec_credential import EXEC_INFO, V1BETA1
from kubectl_secure.kubeconfig.load import Entry

PROGRAM = "kubectl-secure"
INSTALL_HINT = f"Install {PROGRAM}. If it has only moved, run: kubectl secure auth setup"
# client-go skips a user's plugin when the user has any of these, and refuses a plugin beside an auth-provider.
CONFLICTING_FIELDS = (
    "token",
    "tokenFile",
    "username",
    "password",
    "auth-provider",
    "client-certificate",
    "client-certificate-data",
    "client-key",
    "client-key-data",
)


@dataclass(frozen=True)
class Stanza:
    # What follows `credential`.
    arguments: list[str] = field(repr=False)
    environment: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    wants_cluster: bool = False
    api_version: str = V1BETA1

    @classmethod
    def of(cls, user: Entry) -> "Stanza | None":
        """None unless the user's plugin is this program."""
        stanza = user.child("exec")
        words = [os.path.basename(stanza.text("command")), *stanza.texts("args")]
        for prefix in ([PROGRAM, "credential"], ["kubectl", "secure", "credential"]):
            if words[: len(prefix)] == prefix:
                return cls.for_user(user, words[len(prefix) :], stanza.text("apiVersion") or V1BETA1)
        return None

    @classmethod
    def for_user(cls, user: Entry, arguments: list[str], api_version: str = V1BETA1) -> "Stanza":
        """With the variables and cluster info that the user's present plugin gets, whichever that is."""
        stanza = user.child("exec")
        environment = tuple((item.text("name"), item.text("value")) for item in stanza.children("env"))
        if any(not name or "=" in name for name, _ in environment):
            raise stanza.fault("each item of exec's env needs a name, without '='")
        return cls(arguments, environment, stanza.boolean("provideClusterInfo"), api_version)

    def fields(self, command: str) -> dict[str, Any]:
        """It says v1beta1, because that is our answer to the clients that do not say which version they want."""
        fields: dict[str, Any] = {"apiVersion": V1BETA1, "command": command, "args": ["credential", *self.arguments]}
        if self.environment:
            fields["env"] = [{"name": name, "value": value} for name, value in self.environment]
        if self.wants_cluster:
            fields["provideClusterInfo"] = True
        return fields | {"interactiveMode": "IfAvailable", "installHint": INSTALL_HINT}

    def in_environment(self, cluster: Mapping[str, Any] | None = None) -> contextlib.AbstractContextManager[None]:
        """Our own environment, as it would be had kubectl started us. A source may pick its identity by it."""
        spec = {"cluster": cluster} if cluster else {}
        request = json.dumps({"kind": "ExecCredential", "apiVersion": self.api_version, "spec": spec}, default=str)
        return changed_environment(dict(self.environment) | {EXEC_INFO: request})


@contextlib.contextmanager
def changed_environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
