"""What is known of a cluster. None always means "may not be read", which is not the same as "there is none"."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

from kubectl_secure.errors import UsageError
from kubectl_secure.policy.network import shapes
from kubectl_secure.policy.network.endpoints import Endpoint, endpoints_of, has_ended
from kubectl_secure.policy.network.policies import Policy, is_policy, parse_policy
from kubectl_secure.policy.network.selectors import Labels
from kubectl_secure.policy.network.services import Service, parse_service
from kubectl_secure.policy.pods import Object, dig
from kubectl_secure.policy.workload import KINDS

# API group: the kinds in it that also filter traffic.
OTHER_POLICIES = {
    "cilium.io": ("CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"),
    "crd.projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "crd.antrea.io": ("NetworkPolicy", "ClusterNetworkPolicy"),
    "policy.networking.k8s.io": ("AdminNetworkPolicy", "BaselineAdminNetworkPolicy", "ClusterNetworkPolicy"),
}


class Inventory(Protocol):
    def policies(self, namespace: str) -> list[Policy] | None: ...

    def namespace_labels(self, namespace: str) -> Labels | None: ...

    def pods(self, namespace: str | None) -> list[Endpoint] | None:
        """Of every namespace, for None."""

    def services(self, namespace: str | None) -> list[Service] | None: ...

    def workload(self, kind: str, name: str, namespace: str) -> list[Endpoint] | None:
        """Raises UsageError when there is no such thing."""

    def service(self, name: str, namespace: str) -> Service | None: ...

    def slices(self, service: Service) -> list[Object] | None:
        """The EndpointSlices that say where a Service with no selector leads."""

    def unevaluated(self, namespaces: Iterable[str]) -> list[str]:
        """A sentence for each other kind of policy that may have a say."""


def namespace_of(manifest: Object, default: str) -> str:
    return str(dig(manifest, "metadata", "namespace") or default)


class Manifests:
    """The input, taken for the whole cluster. Of two objects with one name the later wins, as it does when applied."""

    def __init__(self, manifests: Iterable[Object], default_namespace: str) -> None:
        self._policies: dict[str, dict[str, Policy]] = defaultdict(dict)
        self._labels: dict[str, Labels] = {}
        self._workloads: dict[tuple[str, str], list[Endpoint]] = {}
        self._ended: set[Endpoint] = set()
        self._services: dict[tuple[str, str], Service] = {}
        self._slices: dict[tuple[str, str], list[Object]] = defaultdict(list)
        self._others: set[str] = set()
        for manifest in manifests:
            self._add(manifest, namespace_of(manifest, default_namespace))

    def _add(self, manifest: Object, namespace: str) -> None:
        kind, group, name = manifest["kind"], manifest["apiVersion"].rpartition("/")[0], shapes.name_of(manifest)
        if kind in OTHER_POLICIES.get(group, ()):
            self._others.add(f"{kind} ({group})")
        elif is_policy(manifest):
            key = name if dig(manifest, "metadata", "name") else f"#{len(self._policies[namespace])}"
            self._policies[namespace][key] = parse_policy(manifest, namespace)
        elif (kind, group) == ("EndpointSlice", "discovery.k8s.io"):
            owner = dig(manifest, "metadata", "labels", "kubernetes.io/service-name")
            self._slices[namespace, str(owner)].append(manifest)
        elif "." in group:  # A custom resource, such as Knative's Service.
            return
        elif kind in KINDS:
            found = self._workloads[namespace, f"{kind.lower()}/{name}"] = endpoints_of(kind, manifest, namespace)
            self._ended.update(found if has_ended(manifest) else ())
        elif kind == "Service":
            self._services[namespace, name] = parse_service(manifest, namespace)
        elif kind == "Namespace":
            self._labels[name] = shapes.labels(dig(manifest, "metadata", "labels"), f"the labels of namespace {name}")

    def policies(self, namespace: str) -> list[Policy]:
        return list(self._policies[namespace].values())

    def namespace_labels(self, namespace: str) -> Labels:
        return self._labels.get(namespace, {})

    def pods(self, namespace: str | None) -> list[Endpoint]:
        every = (pod for pods in self._workloads.values() for pod in pods if pod not in self._ended)
        return [pod for pod in every if namespace in (None, pod.namespace)]

    def services(self, namespace: str | None) -> list[Service]:
        return [service for service in self._services.values() if namespace in (None, service.namespace)]

    def workload(self, kind: str, name: str, namespace: str) -> list[Endpoint]:
        """A dump of pods names their owners without holding them."""
        wanted = f"{kind.lower()}/{name}"
        if found := self._workloads.get((namespace, wanted)):
            return found
        every = (pod for pods in self._workloads.values() for pod in pods if wanted in (pod.name, *pod.owners))
        anywhere = list(every)
        if found := [pod for pod in anywhere if pod.namespace == namespace]:
            return found
        hints = [f"there is one in {pod.namespace}; see -n and --to-namespace" for pod in anywhere[:1]]
        raise UsageError(f"the input has no {wanted} in namespace {namespace}", *hints)

    def service(self, name: str, namespace: str) -> Service:
        if (namespace, name) not in self._services:
            raise UsageError(f"the input has no service/{name} in namespace {namespace}")
        return self._services[namespace, name]

    def slices(self, service: Service) -> list[Object]:
        return self._slices[service.namespace, service.name]

    def unevaluated(self, namespaces: Iterable[str]) -> list[str]:
        return [f"the input has a {kind}, which is not evaluated" for kind in sorted(self._others)]
