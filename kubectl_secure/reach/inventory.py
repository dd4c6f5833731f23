"""What is known of a cluster. None always means "cannot be read", which is not the same as "there is none"."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.selectors import Labels
from kubectl_secure.objects.workload import KINDS
from kubectl_secure.reach.endpoints import Endpoint, custom_endpoints, endpoints_of, has_ended
from kubectl_secure.reach.foreign import ForeignRule
from kubectl_secure.reach.foreign_kinds import foreign_kind, intended_policy
from kubectl_secure.reach.policies import Policy, is_policy, parse_policy
from kubectl_secure.reach.services import Service, parse_service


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

    def foreign_rules(self, namespace: str) -> list[ForeignRule]:
        """Of the foreign policies in that namespace, or of the cluster-scoped ones for an empty name."""

    def runs_cilium(self) -> bool: ...

    def why_no_labels(self, namespace: str) -> str:
        """Why namespace_labels gave None."""


def namespace_of(manifest: Object, default: str) -> str:
    return str(dig(manifest, "metadata", "namespace") or default)


class Manifests:
    """The input, taken for the whole cluster. Objects that share a name must be alike: see conflicts.py."""

    def __init__(self, manifests: Iterable[Object], default_namespace: str) -> None:
        self._policies: dict[str, dict[str, Policy]] = defaultdict(dict)
        self._labels: dict[str, Labels] = {}
        self._workloads: dict[tuple[str, str], list[Endpoint]] = {}
        self._ended: set[Endpoint] = set()
        self._services: dict[tuple[str, str], Service] = {}
        self._slices: dict[tuple[str, str], list[Object]] = defaultdict(list)
        self._foreign: dict[str, list[ForeignRule]] = defaultdict(list)
        self._cilium = False
        for manifest in manifests:
            self._add(manifest, namespace_of(manifest, default_namespace))

    def _add(self, manifest: Object, namespace: str) -> None:
        kind, group, name = manifest["kind"], manifest["apiVersion"].rpartition("/")[0], shapes.name_of(manifest)
        self._cilium |= group == "cilium.io" and kind.startswith("Cilium")
        intended = None if is_policy(manifest) else intended_policy(group, kind)
        if intended:
            meant_group, meant_kind = intended
            raise InputError(
                f"{namespace}/{name} needs kind: {meant_kind} and an apiVersion in {meant_group}; "
                f"there is no {kind} in {manifest['apiVersion']}"
            )
        if foreign := foreign_kind(group, kind):
            scope = foreign.scope_of(manifest, namespace)
            self._foreign[scope] += foreign.rules_of(manifest, scope)
        elif is_policy(manifest):
            key = name if dig(manifest, "metadata", "name") else f"#{len(self._policies[namespace])}"
            self._policies[namespace][key] = parse_policy(manifest, namespace)
        elif (kind, group) == ("EndpointSlice", "discovery.k8s.io"):
            owner = dig(manifest, "metadata", "labels", "kubernetes.io/service-name")
            self._slices[namespace, str(owner)].append(manifest)
        elif "." in group:  # A custom resource, such as Knative's Service.
            if found := custom_endpoints(manifest, namespace):
                self._workloads[namespace, f"{kind.lower()}.{group}/{name}"] = found
        elif kind in KINDS:
            found = endpoints_of(kind, manifest, namespace)
            key = f"{kind.lower()}/{name}"
            # Each object with the same generateName is another workload.
            earlier = [] if dig(manifest, "metadata", "name") else self._workloads.get((namespace, key), [])
            self._workloads[namespace, key] = earlier + found
            self._ended.update(found if has_ended(manifest) else ())
        elif kind == "Service":
            self._services[namespace, name] = parse_service(manifest, namespace)
        elif kind == "Namespace":
            self._labels[name] = shapes.labels(dig(manifest, "metadata", "labels"), f"the labels of namespace {name}")

    def policies(self, namespace: str) -> list[Policy]:
        return list(self._policies[namespace].values())

    def namespace_labels(self, namespace: str) -> Labels | None:
        return self._labels.get(namespace)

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

    def foreign_rules(self, namespace: str) -> list[ForeignRule]:
        return self._foreign[namespace]

    def runs_cilium(self) -> bool:
        return self._cilium

    def why_no_labels(self, namespace: str) -> str:
        return f"the labels of namespace {namespace} decide, and the input has no Namespace of that name"
