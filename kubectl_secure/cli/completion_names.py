"""The names that completion offers from the kubeconfig, the config and the cluster."""

import dataclasses
import json
from functools import cached_property
from typing import Any

from kubectl_secure.api.authentication import Authenticator
from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.workloads import KINDS, get_workload
from kubectl_secure.config import Config, load_config
from kubectl_secure.credentials import fast_path
from kubectl_secure.credentials.stanza import Stanza
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import Target, locate, resolve
from kubectl_secure.kubeconfig.user import UserCredentials
from kubectl_secure.podspec.controllers import pod_template

_SERVICES = {"services": ("v1", "svc")}
_NAMESPACES = {"namespaces": ("v1", "ns")}
_MOUNT_SOURCES = {"pvc": "persistentvolumeclaims", "configmap": "configmaps"}


class Names:
    """`params` are the command's flags and arguments so far, and `last` is the word being typed."""

    def __init__(self, command: str, params: dict[str, Any], last: str) -> None:
        self._command, self._params, self._last = command, params, last
        given = {field.name: params.get(field.name) for field in dataclasses.fields(GlobalFlags)}
        known: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        self._flags = GlobalFlags(**known)

    def for_argument(self) -> list[str]:
        if self._command == "check":
            return self._workloads(KINDS | _NAMESPACES)
        if self._params.get("words"):
            return []
        match self._command:
            case "shell":
                return list(self._config().runtimes)
            case "exec":
                return self._workloads(KINDS | _SERVICES, bare_pods=True)
            case "reach":
                return self._workloads(KINDS)
        return []

    def for_flag(self, flag: str) -> list[str]:
        match flag:
            case "--context" | "--user" | "--cluster":
                return list(getattr(load.load(self._flags.kubeconfig), f"{flag[2:]}s"))
            case "--namespace" | "--to-namespace":
                return self._namespaces()
            case "--like":
                return self._workloads(KINDS)
            case "--to":
                return self._workloads(KINDS | _SERVICES, namespace=self._params["to_namespace"])
            case "--container":
                return self._containers()
            case "--service-account":
                return self._list("serviceaccounts")
            case "--mount" if self._command != "vault":
                return self._mounts()
            case "--output":
                return ["json", "yaml", "name"]
            case "--level":
                return ["restricted", "baseline"]
        return []

    def _config(self) -> Config:
        context, namespace = locate(self._flags)
        return load_config(self._params.get("config"), context, namespace or "default")

    def _mounts(self) -> list[str]:
        kind, colon, _ = self._last.partition(":")
        if colon:
            return [f"{kind}:{name}" for name in self._list(_MOUNT_SOURCES[kind])] if kind in _MOUNT_SOURCES else []
        named = list(self._config().mounts)
        return [*named, *(["all"] if named else []), "pvc:", "configmap:", "secret:", "host:"]

    def _namespaces(self) -> list[str]:
        """Few users may list them, and their contexts name those that they work in."""
        if listed := self._list("namespaces"):
            return listed
        contexts = load.load(self._flags.kubeconfig).contexts.values()
        return [namespace for context in contexts if (namespace := context.text("namespace"))]

    def _workloads(
        self, kinds: dict[str, tuple[str, str]], *, bare_pods: bool = False, namespace: str | None = None
    ) -> list[str]:
        word, slash, _ = self._last.partition("/")
        if not slash:
            # One spelling of each kind: the short one, for as long as it fits what is typed.
            types = [short if short.startswith(word) else plural[:-1] for plural, (_, short) in kinds.items()]
            return [*(self._list("pods") if bare_pods else []), *(f"{name}/" for name in types)]
        for plural, (api, short) in kinds.items():
            if word in (plural, plural[:-1], short):
                return [f"{word}/{name}" for name in self._list(plural, api, namespace)]
        return []

    def _containers(self) -> list[str]:
        references = self._params.get("words") if self._command == "exec" else [self._params.get("like")]
        if not references or not references[0]:
            return []
        workload = get_workload(self._client, references[0])
        spec = (workload if workload["kind"] == "Pod" else pod_template(workload))["spec"]
        groups = ("containers", "initContainers", "ephemeralContainers")
        return [container["name"] for group in groups for container in spec.get(group) or []]

    def _list(self, plural: str, api: str = "v1", namespace: str | None = None) -> list[str]:
        try:
            within = None if plural == "namespaces" else namespace or self._client.target.namespace
            return [item["metadata"]["name"] for item in self._client.items(api_path(plural, within, api=api))]
        except Failure:
            return []

    @cached_property
    def _client(self) -> Client:
        return Client(_without_login(resolve(self._flags)), read_only=True)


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
    if not (stanza := Stanza.of(target.identity.entry)):
        return ""
    cluster = Authenticator(target).cluster_info() if stanza.wants_cluster else None
    with stanza.in_environment(cluster):
        answer = fast_path.cached_response(stanza.arguments)
    return str(json.loads(answer)["status"]["token"]) if answer else ""
