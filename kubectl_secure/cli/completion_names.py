"""The names that completion offers from the kubeconfig, the config and the cluster."""

import dataclasses
import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from kubectl_secure.api.authentication import Authenticator
from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.workloads import get_workload
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.config import Config, load_config
from kubectl_secure.credentials import fast_path
from kubectl_secure.credentials.stanza import Stanza
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.resolve import Target, locate, resolve
from kubectl_secure.kubeconfig.user import UserCredentials
from kubectl_secure.objects.fields import Object, containers, dig
from kubectl_secure.objects.kinds import NAMESPACE, RUNNING_KINDS, SERVICE, Kind, find_kind
from kubectl_secure.podspec.controllers import pod_template

_MOUNT_SOURCES = {"pvc": "persistentvolumeclaims", "configmap": "configmaps"}


class Names:
    """`params` are the command's flags and arguments so far, and `incomplete` is the word being typed."""

    def __init__(self, params: dict[str, Any], incomplete: str) -> None:
        self._params = params
        self._incomplete = incomplete
        self._flags = global_flags(params)
        # The positional arguments. A command that takes only one has no more to offer once it is there.
        self._arguments: tuple[str, ...] = params.get("words") or ()

    @cached_property
    def kubeconfig(self) -> load.Kubeconfig:
        return load.load(self._flags.kubeconfig)

    def runtimes(self) -> list[str]:
        return [] if self._arguments else list(self._config().runtimes)

    def mounts(self) -> list[str]:
        kind, colon, _ = self._incomplete.partition(":")
        if colon:
            sources = self.listed(_MOUNT_SOURCES[kind]) if kind in _MOUNT_SOURCES else []
            return [f"{kind}:{name}" for name in sources]
        named = list(self._config().mounts)
        if named:
            named.append("all")
        return [*named, "pvc:", "configmap:", "secret:", "host:", "emptydir:"]

    def runtime_classes(self) -> list[str]:
        return [item["metadata"]["name"] for item in self._of_cluster("runtimeclasses", "node.k8s.io/v1")]

    def node_labels(self) -> list[str]:
        """`KEY=` at first, since each node has values of its own."""
        earlier, comma, typed = self._incomplete.rpartition(",")
        words = []
        for node in self._of_cluster("nodes"):
            for key, value in (dig(node, "metadata", "labels") or {}).items():
                words.append(f"{key}={value}" if "=" in typed else f"{key}=")
        return [earlier + comma + word for word in words]

    def taints(self) -> list[str]:
        words = []
        for node in self._of_cluster("nodes"):
            for taint in dig(node, "spec", "taints") or []:
                value = f"={taint['value']}" if taint.get("value") else ""
                words.append(f"{taint['key']}{value}:{taint['effect']}")
        return words

    def namespaces(self) -> list[str]:
        """Few users may list them, and their contexts name those that they work in."""
        in_contexts = (context.text("namespace") for context in self.kubeconfig.contexts.values())
        return self.listed("namespaces") or list(filter(None, in_contexts))

    def workloads(self, also: Sequence[Kind] = (), namespace: str | None = None) -> list[str]:
        kinds = [*RUNNING_KINDS, *also]
        word, slash, _ = self._incomplete.partition("/")
        if not slash:
            return [f"{_spelling(kind, word)}/" for kind in kinds]
        kind = find_kind(word, kinds)
        names = self.listed(kind.plural, kind.api_version, namespace) if kind else []
        return [f"{word}/{name}" for name in names]

    def exec_targets(self) -> list[str]:
        if self._arguments:
            return []
        pods = [] if "/" in self._incomplete else self.listed("pods")
        return pods + self.workloads(also=[SERVICE])

    def reach_sources(self) -> list[str]:
        return [] if self._arguments else self.workloads()

    def reach_targets(self) -> list[str]:
        return self.workloads(also=[SERVICE], namespace=self._params["to_namespace"])

    def containers(self) -> list[str]:
        """Of the workload after --like, or else of the target of `exec`."""
        references = (self._params["like"],) if "like" in self._params else self._arguments
        if not references or not references[0]:
            return []
        template = pod_template(get_workload(self._client, references[0]))
        return [container["name"] for container in containers(template)]

    def listed(self, plural: str, api: str = "v1", namespace: str | None = None) -> list[str]:
        try:
            within = None if plural == NAMESPACE.plural else namespace or self._client.target.namespace
            return [item["metadata"]["name"] for item in self._client.items(api_path(plural, within, api=api))]
        except Failure:
            return []

    def _of_cluster(self, plural: str, api: str = "v1") -> list[Object]:
        """One page, since all the nodes of a large cluster would take longer than completion may."""
        try:
            return list(self._client.get(api_path(plural, api=api), {"limit": "100"}).get("items") or [])
        except Failure:
            return []

    def _config(self) -> Config:
        context, namespace = locate(self._flags)
        return load_config(self._params.get("config"), context, namespace or "default")

    @cached_property
    def _client(self) -> Client:
        return Client(_without_login(resolve(self._flags)), read_only=True)


def _spelling(kind: Kind, typed: str) -> str:
    """One spelling of each kind: the short one, for as long as it fits what is typed."""
    if kind.short_name and kind.short_name.startswith(typed):
        return kind.short_name
    return kind.name.lower()


def _without_login(target: Target) -> Target:
    """No plugin is run: any may open a browser, and a refresh that the deadline cut short would lose the login."""
    identity = target.identity
    if identity.oidc:
        token = identity.entry.child("auth-provider").child("config").text("id-token")
    elif identity.plugin:
        token = _live_token(target)
    else:
        return target
    if not token:
        raise Unavailable("no credential is at hand")
    return dataclasses.replace(
        target, identity=UserCredentials(identity.entry, token=token, key_pair=identity.key_pair)
    )


def _live_token(target: Target) -> str:
    """The token that our own `credential` would give from memory."""
    stanza = Stanza.of(target.identity.entry)
    if not stanza:
        return ""
    cluster = Authenticator(target).cluster_info() if stanza.wants_cluster else None
    with stanza.in_environment(cluster):
        answer = fast_path.cached_response(stanza.arguments)
    return str(json.loads(answer)["status"]["token"]) if answer else ""
