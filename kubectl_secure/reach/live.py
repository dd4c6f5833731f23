"""An inventory that is read from the cluster, each thing once and only when it is needed."""

from dataclasses import dataclass, field
from functools import cached_property, partial

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.workloads import pods_of
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.kinds import WorkloadKind
from kubectl_secure.objects.selectors import Labels
from kubectl_secure.reach.custom_policies.kinds import CUSTOM_KINDS, CustomKind, find_custom_kind
from kubectl_secure.reach.custom_policies.rules import CustomRule
from kubectl_secure.reach.endpoints import (
    Endpoint,
    Service,
    has_ended,
    parse_service,
    pod_endpoint,
    workload_endpoints,
)
from kubectl_secure.reach.inventory import SERVICE_NAME_LABEL
from kubectl_secure.reach.policies import NetworkPolicy, parse_policy

POLICY_API = "networking.k8s.io/v1"


@dataclass(frozen=True)
class _ServedKind:
    """A kind of custom policy that the server has."""

    kind: CustomKind
    api_version: str
    plural: str
    namespaced: bool


@dataclass
class _Discovery:
    served: list[_ServedKind] = field(default_factory=list)
    # Kinds that the server may have, in an API group whose discovery failed.
    undiscovered: list[CustomKind] = field(default_factory=list)
    runs_cilium: bool = False


def connect_inventory(flags: GlobalFlags, target_namespace: str | None) -> "LiveInventory":
    """Raises if the source's or the target's namespace does not exist, since it would look merely empty."""
    client = Client(resolve(flags), read_only=True)
    client.namespace(client.target.namespace)
    if target_namespace and target_namespace != client.target.namespace:
        client.namespace(target_namespace)
    return LiveInventory(client)


class LiveInventory:
    def __init__(self, client: Client) -> None:
        self.default_namespace = client.target.namespace
        self._client = client
        self._lists: dict[str, list[Object] | None] = {}
        self._namespace_labels: dict[str, Labels | None] = {}
        self._custom_rules: dict[str, list[CustomRule]] = {}

    def _list(self, path: str) -> list[Object] | None:
        if path not in self._lists:
            self._lists[path] = self._client.find_items(path)
        return self._lists[path]

    def _get_unless_forbidden(self, path: str) -> Object | None:
        """Unlike Client.find, it raises for an object that does not exist, since the user named it."""
        try:
            return self._client.get(path)
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    def policies(self, namespace: str) -> list[NetworkPolicy] | None:
        items = self._list(api_path("networkpolicies", namespace, api=POLICY_API))
        if items is None:
            return None
        return [parse_policy(item, namespace) for item in items]

    def namespace_labels(self, namespace: str) -> Labels | None:
        if namespace not in self._namespace_labels:
            found = self._client.find(api_path("namespaces", name=namespace))
            labels = None
            if found is not None:
                labels = found["metadata"].get("labels") or {}
            self._namespace_labels[namespace] = labels
        return self._namespace_labels[namespace]

    def why_labels_are_unknown(self, namespace: str) -> str:
        return f"you may not read the labels of namespace {namespace}"

    def pods(self, namespace: str | None) -> list[Endpoint] | None:
        items = self._list(api_path("pods", namespace))
        if items is None:
            return None
        return _running_endpoints(items)

    def services(self, namespace: str | None) -> list[Service] | None:
        items = self._list(api_path("services", namespace))
        if items is None:
            return None
        return [parse_service(item, item["metadata"]["namespace"]) for item in items]

    def workload(self, kind: WorkloadKind, name: str, namespace: str) -> list[Endpoint] | None:
        """Its pods, which have addresses and the labels that admission added. Failing those, its template."""
        workload = self._get_unless_forbidden(api_path(kind.plural, namespace, name, kind.api_version))
        if workload is None:
            return None
        pods = self._visible_pods_of(workload) if kind.runs_pods else []
        return _running_endpoints(pods) or workload_endpoints(kind, workload, namespace)

    def _visible_pods_of(self, workload: Object) -> list[Object]:
        try:
            return pods_of(self._client, workload)
        except ApiError as error:
            if not error.is_forbidden_or_absent:
                raise
            return []

    def service(self, name: str, namespace: str) -> Service | None:
        found = self._get_unless_forbidden(api_path("services", namespace, name))
        if found is None:
            return None
        return parse_service(found, namespace)

    def endpoint_slices(self, service: Service) -> list[Object]:
        path = api_path("endpointslices", service.namespace, api="discovery.k8s.io/v1")
        return self._client.find_items(path, {"labelSelector": f"{SERVICE_NAME_LABEL}={service.name}"}) or []

    def runs_cilium(self) -> bool:
        return self._discovery.runs_cilium

    def custom_rules(self, namespace: str) -> list[CustomRule]:
        if namespace in self._custom_rules:
            return self._custom_rules[namespace]
        in_scope = [served for served in self._discovery.served if served.namespaced == bool(namespace)]
        listings = [Background(partial(self._list_custom_rules, served, namespace)) for served in in_scope]
        rules = [rule for listing in listings for rule in listing.result()]
        if not namespace:
            for kind in self._discovery.undiscovered:
                rules += kind.rules_if_unlisted(f"{kind} may be installed, and the server did not describe its API")
        self._custom_rules[namespace] = rules
        return rules

    def _list_custom_rules(self, served: _ServedKind, namespace: str) -> list[CustomRule]:
        kind = served.kind
        try:
            items = list(self._client.items(api_path(served.plural, namespace or None, api=served.api_version)))
        except ApiError as error:
            what = f"{served.plural}.{kind.group}"
            if namespace:
                what += f" in {namespace}"
            reason = f"you may not list {what}" if error.code == 403 else f"listing {what} gave HTTP {error.code}"
            return kind.rules_if_unlisted(f"{reason}, so any {kind.name} may apply")
        return [rule for item in items for rule in kind.rules_of(item, namespace)]

    @cached_property
    def _discovery(self) -> _Discovery:
        return _discover_custom_kinds(self._client)


def _discover_custom_kinds(client: Client) -> _Discovery:
    try:
        groups = client.get("/apis").get("groups") or []
    except ApiError:
        return _Discovery(undiscovered=list(CUSTOM_KINDS))
    known_groups = {kind.group for kind in CUSTOM_KINDS}
    requests = {}
    for group in groups:
        if group["name"] in known_groups:
            # One group's kinds can be spread over several versions.
            for version in group["versions"]:
                api_version = version["groupVersion"]
                requests[api_version] = Background(partial(client.get, f"/apis/{api_version}"))

    served: dict[CustomKind, _ServedKind] = {}
    failed_groups = set()
    runs_cilium = False
    for api_version, request in requests.items():
        group_name = api_version.partition("/")[0]
        try:
            resources = request.result().get("resources") or []
        except ApiError:
            failed_groups.add(group_name)
            continue
        for resource in resources:
            if resource["kind"] == "CiliumEndpoint":
                runs_cilium = True
            kind = find_custom_kind(group_name, resource["kind"])
            is_subresource = "/" in resource["name"]
            if kind and not is_subresource:
                served.setdefault(kind, _ServedKind(kind, api_version, resource["name"], resource["namespaced"]))
    undiscovered = [kind for kind in CUSTOM_KINDS if kind.group in failed_groups and kind not in served]
    return _Discovery(list(served.values()), undiscovered, runs_cilium)


def _running_endpoints(pods: list[Object]) -> list[Endpoint]:
    return [pod_endpoint(pod, pod["metadata"]["namespace"]) for pod in pods if not has_ended(pod)]
