"""The kubeconfig context through which a source asks the cluster for another credential."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from kubectl_secure.api.client import Client
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.exec_plugin import ExecPlugin
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.load import read_file
from kubectl_secure.kubeconfig.resolve import Target, resolve


class SourceContext:
    VARIABLES = ("KUBECONFIG", "KUBERNETES_*", "POD_NAMESPACE")

    def __init__(self, flags: GlobalFlags) -> None:
        if not flags.context:
            # The current context is most often the very one that is waiting for this credential.
            raise UsageError(
                "--context is required: it names the context whose user asks for this credential",
                "list contexts: kubectl config get-contexts",
            )
        self.flags = flags

    @cached_property
    def target(self) -> Target:
        target = resolve(self.flags)
        if target.identity.plugin and self._is_our_stanza(target.identity.plugin):
            raise UsageError(
                f"context {self.flags.context!r} gets its credential from itself, through user {target.user_name!r}",
                "give --context a context whose user logs in some other way",
            )
        return target

    def files(self) -> list[str]:
        """Kubeconfigs are named as given, so that a relative path is a miss from another folder."""
        listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        kubeconfigs = [self.flags.kubeconfig] if self.flags.kubeconfig else listed.split(os.pathsep)
        # Not `self.target`, which must be read after these files are stamped.
        return [*filter(None, kubeconfigs), *_credential_files(resolve(self.flags))]

    def identity(self) -> dict[str, Any]:
        incidental: dict[str, Any] = dict.fromkeys(("kubeconfig", "context", "namespace", "request_timeout"))
        return {
            "server": self.target.server,
            # Clusters that are made again, or reached through one tunnel, share an address.
            "authority": hashlib.sha256(self.target.authority).hexdigest(),
            "user": self.target.identity.entry.fields,
            "files": _credential_files(self.target),
            "flags": replace(self.flags, **incidental).as_arguments(),
        }

    def file_digests(self) -> list[str | None]:
        digests: list[str | None] = []
        for path in _credential_files(self.target):
            try:
                digests.append(hashlib.sha256(read_file(path, "file", self.target.identity.entry)).hexdigest())
            except UsageError:
                digests.append(None)  # The request reports it, if it matters.
        return digests

    def client(self, *, interactive: bool, reply_seconds: float | None = None) -> Client:
        flags = replace(self.flags, request_timeout=reply_seconds or self.flags.request_timeout)
        identity = self.target.identity
        if identity.plugin and not interactive and identity.plugin.interactive_mode == "IfAvailable":
            identity = replace(identity, plugin=replace(identity.plugin, interactive_mode="Never"))
        return Client(replace(self.target, flags=flags, identity=identity))

    def _is_our_stanza(self, plugin: ExecPlugin) -> bool:
        """It would look up the same user in the same files. The broker catches the longer ways round."""
        words, listed = plugin.arguments, os.environ.get("KUBECONFIG")
        return (
            bool({("credential", "service-account"), ("credential", "certificate")} & set(pairwise(words)))
            and all(
                _flag(words, name) == (getattr(self.flags, name) or "") for name in ("context", "user", "kubeconfig")
            )
            and not any(_flag(words, name) for name in ("token", "username", "client-certificate"))
            and bool(self.flags.kubeconfig or dict(plugin.environment).get("KUBECONFIG", listed) == listed)
        )


def _credential_files(target: Target) -> list[str]:
    return [
        path for path in (target.identity.token_file, *(part.file for part in target.identity.key_pair or ())) if path
    ]


def _flag(words: Sequence[str], name: str) -> str:
    value = ""
    for word, following in pairwise([*words, ""]):
        if word.partition("=")[0] == f"--{name}":
            value = word.partition("=")[2] if "=" in word else following
    return value
