"""Read from the cluster what NetworkPolicies act on, each thing once and only when it is needed."""

from collections.abc import Iterable

from kubectl_secure.cluster.client import Client, Object, api_path
from kubectl_secure.cluster.parallel import Background
from kubectl_secure.cluster.status import ApiError
from kubectl_secure.cluster.workloads import pods_of
from kubectl_secure.policy.network.endpoints import Endpoint, endpoints_of, has_ended
from kubectl_secure.policy.network.inventory import OTHER_POLICIES
from kubectl_secure.policy.network.policies import Policy, parse_policy
from kubectl_secure.policy.network.selectors import Labels
from kubectl_secure.policy.network.services import Service, parse_service
from kubectl_secure.policy.workload import KINDS

POLICY_API = "networking.k8s.io/v1"


class Live:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lists: dict[str, list[Object] | None] = {}
        self._labels: dict[str, Labels | None] = {}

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
            if error.code not in (403, 404):
                raise
            pods = []
        return pods or endpoints_of(kind, found, namespace)

    def service(self, name: str, namespace: str) -> Service | None:
        found = self._get("services", namespace, name)
        return None if found is None else parse_service(found, namespace)

    def slices(self, service: Service) -> list[Object]:
        path = api_path("endpointslices", service.namespace, api="discovery.k8s.io/v1")
        return self._client.visible_items(path, {"labelSelector": f"kubernetes.io/service-name={service.name}"})

    def unevaluated(self, namespaces: Iterable[str]) -> list[str]:
        groups = (self._client.find("/apis") or {}).get("groups") or []
        served = [group for group in groups if group["name"] in OTHER_POLICIES]
        places = sorted(set(filter(None, namespaces)))

        def look(group: Object) -> Background[list[str]]:
            return Background(lambda: self._others(group, places))

        return [note for looking in list(map(look, served)) for note in looking.result()]

    def _others(self, group: Object, namespaces: list[str]) -> list[str]:
        notes = {}
        # Cilium's preferred version has its policies, but the admin kinds are spread over several.
        for api in (version["groupVersion"] for version in group["versions"]):
            try:
                resources = self._client.get(f"/apis/{api}").get("resources") or []
            except ApiError:
                return [f"{group['name']} is installed, and its policies are not evaluated"]
            for resource in resources:
                if resource["kind"] in OTHER_POLICIES[group["name"]] and "/" not in resource["name"]:
                    places: list[str | None] = [*namespaces] if resource["namespaced"] else [None]
                    found = {self._has_any(api_path(resource["name"], place, api=api)) for place in places}
                    kind = f"{resource['kind']} ({group['name']})"
                    if True in found:
                        notes[kind] = f"the cluster has a {kind}, which is not evaluated"
                    elif None in found:
                        notes[kind] = f"the cluster may have a {kind}, which you cannot list and is not evaluated"
        return list(notes.values())

    def _has_any(self, path: str) -> bool | None:
        try:
            return bool(self._client.get(path, {"limit": "1"}).get("items"))
        except ApiError:
            return None


def _running(pods: list[Object]) -> list[Endpoint]:
    return [endpoints_of("Pod", pod, pod["metadata"]["namespace"])[0] for pod in pods if not has_ended(pod)]
