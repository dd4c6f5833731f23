"""The kubeconfig context through which a source asks the cluster for another credential."""

import hashlib
import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kubectl_secure.credentials.sources.flags import find_flags
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.exec_plugin import ExecPlugin
from kubectl_secure.kubeconfig.flags import KUBECTL_FLAGS, GlobalFlags
from kubectl_secure.kubeconfig.load import read_file

if TYPE_CHECKING:
    from kubectl_secure.api.client import Client
    from kubectl_secure.kubeconfig.resolve import Target


def require_context(flags: GlobalFlags) -> None:
    """The current context is no default, since it is most often the one that is waiting for this credential."""
    if not flags.context:
        raise UsageError(
            "--context is required: it names the context whose user asks for this credential",
            "list contexts: kubectl config get-contexts",
        )


class SourceContext:
    VARIABLES = ("KUBECONFIG", "KUBERNETES_*", "POD_NAMESPACE")

    def __init__(self, flags: GlobalFlags) -> None:
        self.flags = flags

    @cached_property
    def target(self) -> "Target":
        target = self._resolve()
        if target.identity.plugin and self._comes_back_here(target.identity.plugin):
            raise UsageError(
                f"context {self.flags.context!r} gets its credential from itself, through user {target.user_name!r}",
                "give --context a context whose user logs in some other way",
            )
        return target

    def _resolve(self) -> "Target":
        from kubectl_secure.kubeconfig.resolve import resolve

        return resolve(self.flags)

    def files(self) -> list[str]:
        """Kubeconfigs are named as given, so that a relative path is a cache miss from another directory."""
        if self.flags.kubeconfig:
            kubeconfigs = [self.flags.kubeconfig]
        else:
            listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
            kubeconfigs = [path for path in listed.split(os.pathsep) if path]
        # Not `self.target`, which must be read after these files are stamped.
        return [*kubeconfigs, *_credential_files(self._resolve())]

    def identity(self) -> dict[str, Any]:
        # What these four select is in the identity already, or does not change who asks.
        flags = replace(self.flags, kubeconfig=None, context=None, namespace=None, request_timeout=None)
        return {
            "server": self.target.server,
            # Clusters that are made again, or reached through one tunnel, share an address.
            "authority": hashlib.sha256(self.target.authority).hexdigest(),
            "user": self.target.identity.entry.fields,
            "files": _credential_files(self.target),
            "flags": flags.as_arguments(),
        }

    def file_digests(self) -> list[str | None]:
        digests: list[str | None] = []
        for path in _credential_files(self.target):
            try:
                digests.append(hashlib.sha256(read_file(path, "file", self.target.identity.entry)).hexdigest())
            except UsageError:
                digests.append(None)  # The request reports the unreadable file, if it needs it.
        return digests

    def client(self, *, interactive: bool, request_timeout: float | None = None) -> "Client":
        from kubectl_secure.api.client import Client

        flags = replace(self.flags, request_timeout=request_timeout or self.flags.request_timeout)
        identity = self.target.identity
        if identity.plugin and not interactive and identity.plugin.interactive_mode == "IfAvailable":
            identity = replace(identity, plugin=replace(identity.plugin, interactive_mode="Never"))
        return Client(replace(self.target, flags=flags, identity=identity))

    def _comes_back_here(self, plugin: ExecPlugin) -> bool:
        """Whether the plugin is ours, and would look up the same user in the same files.

        The broker catches the loops that pass through several users.
        """
        from kubectl_secure.credentials.sources.table import SOURCES

        arguments = plugin.arguments
        if "credential" not in arguments[:-1]:
            return False
        kind, *words = arguments[arguments.index("credential") + 1 :]
        if kind not in SOURCES or not SOURCES[kind].uses_context:
            return False
        theirs = {flag.name: word.value or "" for word, flag in find_flags(words, KUBECTL_FLAGS.flags()) if flag}
        ours = {"--context": self.flags.context, "--user": self.flags.user, "--kubeconfig": self.flags.kubeconfig}
        if any(theirs.get(name, "") != (value or "") for name, value in ours.items()):
            return False
        if any(theirs.get(name) for name in ("--token", "--username", "--client-certificate")):
            return False
        listed = os.environ.get("KUBECONFIG")
        return bool(self.flags.kubeconfig) or dict(plugin.environment).get("KUBECONFIG", listed) == listed


def _credential_files(target: "Target") -> list[str]:
    paths = [target.identity.token_file]
    if target.identity.key_pair:
        paths += [pem.file for pem in target.identity.key_pair]
    return [path for path in paths if path]
