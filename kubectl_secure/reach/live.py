"""Read from the cluster what NetworkPolicies act on, each thing once and only when it is needed."""

from dataclasses import dataclass, field
from functools import cached_property, partial

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.workloads import pods_of
from kubectl_secure.objects.selectors import Labels
from kubectl_secure.objects.workload import KINDS
from kubectl_secure.reach.endpoints import Endpoint, endpoints_of, has_ended
from kubectl_secure.reach.foreign import ForeignRule
from kubectl_secure.reach.foreign_kinds import FOREIGN_KINDS, ForeignKind, foreign_kind
from kubectl_secure.reach.policies import Policy, parse_policy
from kubectl_secure.reach.services import Service, parse_service

POLICY_API = "networking.k8s.io/v1"


@dataclass(frozen=True)
class _Resource:
    """A kind of foreign policy that the server has."""

    kind: ForeignKind
    api: str
    plural: str
    namespaced: bool


@dataclass
class _Discovery:
    resources: list[_Resource] = field(default_factory=list)
    # Kinds that the server may have, in an API group that did not answer.
    unanswered: list[ForeignKind] = field(default_factory=list)
    cilium: bool = False


class Live:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lists: dict[str, list[Object] | None] = {}
        self._labels: dict[str, Labels | None] = {}
        self._foreign: dict[str, list[ForeignRule]] = {}

    def _list(self, plural: str, namespace: str | None, api: str = "v1") -> list[Object] | None:
        if (path := api_path(plural, namespace, api=api)) not in self._lists:
            try:
                self._lists[path] = list(self._client.items(path))
            except ApiError as error:
                if error.code != 403:
                    raise
                self._lists[path] = None
        return self._lists[path]

    def _get(self, plural: str, namespace: str, name: str, api: str = "v1") -> Object | None:
        try:
            return self._client.get(api_path(plural, namespace, name, api))
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    def policies(self, namespace: str) -> list[Policy] | None:
        items = self._list("networkpolicies", namespace, POLICY_API)
        return None if items is None else [parse_policy(item, namespace) for item in items]

    def namespace_labels(self, namespace: str) -> Labels | None:
        if namespace not in self._labels:
            found = self._client.find(api_path("namespaces", name=namespace))
            self._labels[namespace] = None if found is None else found["metadata"].get("labels") or {}
        return self._labels[namespace]

    def pods(self, namespace: str | None) -> list[Endpoint] | None:
        items = self._list("pods", namespace)
        return None if items is None else _running(items)

    def services(self, namespace: str | None) -> list[Service] | None:
        items = self._list("services", namespace)
        return None if items is None else [parse_service(item, item["metadata"]["namespace"]) for item in items]

    def workload(self, kind: str, name: str, namespace: str) -> list[Endpoint] | None:
        """Its pods, which have addresses and the labels that admission added. Failing those, its template."""
        api, plural, _ = KINDS[kind]
        if (found := self._get(plural, namespace, name, api)) is None:
            return None
        try:
            pods = [] if kind == "PodTemplate" else _running(pods_of(self._client, found))
        except ApiError as error:
            if not error.is_forbidden_or_absent:
                raise
            pods = []
        return pods or endpoints_of(kind, found, namespace)

    def service(self, name: str, namespace: str) -> Service | None:
        found = self._get("services", namespace, name)
        return None if found is None else parse_service(found, namespace)

    def slices(self, service: Service) -> list[Object]:
        path = api_path("endpointslices", service.namespace, api="discovery.k8s.io/v1")
        return self._client.visible_items(path, {"labelSelector": f"kubernetes.io/service-name={service.name}"})

    def why_no_labels(self, namespace: str) -> str:
        return f"you may not read the labels of namespace {namespace}"

    def runs_cilium(self) -> bool:
        return self._discovery.cilium

    def foreign_rules(self, namespace: str) -> list[ForeignRule]:
        if namespace not in self._foreign:
            resources = [each for each in self._discovery.resources if each.namespaced == bool(namespace)]
            listings = [Background(partial(self._list_foreign, each, namespace)) for each in resources]
            rules = [rule for listing in listings for rule in listing.result()]
            for kind in () if namespace else self._discovery.unanswered:
                rules += kind.unread_rules(f"{kind} may be installed, and the server did not describe its API")
            self._foreign[namespace] = rules
        return self._foreign[namespace]

    def _list_foreign(self, resource: _Resource, namespace: str) -> list[ForeignRule]:
        kind = resource.kind
        try:
            items = list(self._client.items(api_path(resource.plural, namespace or None, api=resource.api)))
        except ApiError as error:
            what = f"{resource.plural}.{kind.group}" + (f" in {namespace}" if namespace else "")
            reason = f"you may not list {what}" if error.code == 403 else f"listing {what} gave HTTP {error.code}"
            return kind.unread_rules(f"{reason}, so any {kind.name} may apply")
        return [rule for item in items for rule in kind.rules_of(item, namespace)]

    @cached_property
    def _discovery(self) -> _Discovery:
        try:
            groups = self._client.get("/apis").get("groups") or []
        except ApiError:
            return _Discovery(unanswered=list(FOREIGN_KINDS))
        known = {kind.group for kind in FOREIGN_KINDS}
        # One group's kinds can be spread over several versions.
        apis = [version["groupVersion"] for group in groups if group["name"] in known for version in group["versions"]]
        answers = {api: Background(partial(self._client.get, f"/apis/{api}")) for api in apis}
        found: dict[ForeignKind, _Resource] = {}
        failed_groups = set()
        cilium = False
        for api, answer in answers.items():
            group = api.partition("/")[0]
            try:
                described = answer.result().get("resources") or []
            except ApiError:
                failed_groups.add(group)
                continue
            for entry in described:
                cilium |= entry["kind"] == "CiliumEndpoint"
                kind = foreign_kind(group, entry["kind"])
                if kind and "/" not in entry["name"]:
                    found.setdefault(kind, _Resource(kind, api, entry["name"], entry["namespaced"]))
        unanswered = [kind for kind in FOREIGN_KINDS if kind.group in failed_groups and kind not in found]
        return _Discovery(list(found.values()), unanswered, cilium)


def _running(pods: list[Object]) -> list[Endpoint]:
    return [endpoints_of("Pod", pod, pod["metadata"]["namespace"])[0] for pod in pods if not has_ended(pod)]
