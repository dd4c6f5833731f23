"""An inventory that is read from manifests, which are taken to be the whole cluster."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.manifests.files import read_manifests
from kubectl_secure.manifests.objects import ManifestObject
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.kinds import WORKLOAD_KINDS, WorkloadKind
from kubectl_secure.objects.selectors import Labels
from kubectl_secure.objects.shapes import namespace_of
from kubectl_secure.reach.custom_policies.kinds import correct_spelling, find_custom_kind
from kubectl_secure.reach.custom_policies.rules import CustomRule
from kubectl_secure.reach.endpoints import (
    Endpoint,
    Service,
    custom_resource_endpoints,
    has_ended,
    parse_service,
    workload_endpoints,
)
from kubectl_secure.reach.inventory import SERVICE_NAME_LABEL
from kubectl_secure.reach.policies import NetworkPolicy, is_network_policy, parse_policy

_ENDPOINT_SLICE = ("discovery.k8s.io", "EndpointSlice")


def read_inventory(
    filenames: Sequence[str], kustomize: Sequence[str], *, recursive: bool, default_namespace: str
) -> "FileInventory":
    objects = []
    for file in read_manifests(filenames, recursive=recursive, kustomize=kustomize):
        # The policy that would have decided may be the one that was not read.
        if file.errors:
            raise InputError("\n".join(file.errors))
        objects += file.objects
    if not objects:
        raise InputError("the input has no Kubernetes objects")
    _refuse_conflicts(objects, default_namespace)
    return FileInventory((found.manifest for found in objects), default_namespace)


class FileInventory:
    """Objects that share a name must be alike, which read_inventory checks."""

    def __init__(self, manifests: Iterable[Object], default_namespace: str) -> None:
        # By namespace.
        self._policies: dict[str, dict[str, NetworkPolicy]] = defaultdict(dict)
        self._custom_rules: dict[str, list[CustomRule]] = defaultdict(list)
        self._namespace_labels: dict[str, Labels] = {}
        # By namespace and kind/name.
        self._workloads: dict[tuple[str, str], list[Endpoint]] = {}
        # By namespace and the Service's name.
        self._services: dict[tuple[str, str], Service] = {}
        self._slices: dict[tuple[str, str], list[Object]] = defaultdict(list)
        self._ended_pods: set[Endpoint] = set()
        self._runs_cilium = False
        for manifest in manifests:
            self._add(manifest, namespace_of(manifest, default_namespace))

    def _add(self, manifest: Object, namespace: str) -> None:
        if is_network_policy(manifest):
            self._add_policy(manifest, namespace)
            return
        group = _group_of(manifest)
        kind = manifest["kind"]
        name = shapes.name_of(manifest)
        correct = correct_spelling(group, kind)
        if correct:
            raise InputError(
                f"{namespace}/{name} needs kind: {correct.kind} and an apiVersion in {correct.group}; "
                f"there is no {kind} in {manifest['apiVersion']}"
            )
        if group == "cilium.io" and kind.startswith("Cilium"):
            self._runs_cilium = True

        custom_kind = find_custom_kind(group, kind)
        if custom_kind:
            scope = custom_kind.scope_of(manifest, namespace)
            self._custom_rules[scope] += custom_kind.rules_of(manifest, scope)
        elif (group, kind) == _ENDPOINT_SLICE:
            service_name = str(dig(manifest, "metadata", "labels", SERVICE_NAME_LABEL))
            self._slices[namespace, service_name].append(manifest)
        elif "." in group:
            # A custom resource, even if it has the name of a built-in kind, as Knative's Service does.
            endpoints = custom_resource_endpoints(manifest, namespace)
            if endpoints:
                self._workloads[namespace, f"{kind.lower()}.{group}/{name}"] = endpoints
        elif kind in WORKLOAD_KINDS:
            self._add_workload(WORKLOAD_KINDS[kind], manifest, namespace)
        elif kind == "Service":
            self._services[namespace, name] = parse_service(manifest, namespace)
        elif kind == "Namespace":
            labels = dig(manifest, "metadata", "labels")
            self._namespace_labels[name] = shapes.labels(labels, f"the labels of namespace {name}")

    def _add_policy(self, manifest: Object, namespace: str) -> None:
        policies = self._policies[namespace]
        policy = parse_policy(manifest, namespace)
        # Each object with the same generateName is another policy.
        key = policy.name if dig(manifest, "metadata", "name") else f"#{len(policies)}"
        policies[key] = policy

    def _add_workload(self, kind: WorkloadKind, manifest: Object, namespace: str) -> None:
        endpoints = workload_endpoints(kind, manifest, namespace)
        key = (namespace, endpoints[0].name)
        if dig(manifest, "metadata", "name"):
            self._workloads[key] = endpoints
        else:
            # Each object with the same generateName is another workload.
            self._workloads.setdefault(key, []).extend(endpoints)
        if has_ended(manifest):
            self._ended_pods.update(endpoints)

    def policies(self, namespace: str) -> list[NetworkPolicy]:
        return list(self._policies[namespace].values())

    def custom_rules(self, namespace: str) -> list[CustomRule]:
        return self._custom_rules[namespace]

    def namespace_labels(self, namespace: str) -> Labels | None:
        return self._namespace_labels.get(namespace)

    def why_labels_are_unknown(self, namespace: str) -> str:
        return f"the labels of namespace {namespace} decide, and the input has no Namespace of that name"

    def pods(self, namespace: str | None) -> list[Endpoint]:
        running = (pod for pod in self._all_endpoints() if pod not in self._ended_pods)
        return [pod for pod in running if namespace in (None, pod.namespace)]

    def _all_endpoints(self) -> list[Endpoint]:
        return [endpoint for endpoints in self._workloads.values() for endpoint in endpoints]

    def services(self, namespace: str | None) -> list[Service]:
        return [service for service in self._services.values() if namespace in (None, service.namespace)]

    def workload(self, kind: WorkloadKind, name: str, namespace: str) -> list[Endpoint]:
        reference = f"{kind.name.lower()}/{name}"
        if (namespace, reference) in self._workloads:
            return self._workloads[namespace, reference]
        # The output of `kubectl get pods -o yaml` has no workloads, but its pods name their owners.
        in_any_namespace = [pod for pod in self._all_endpoints() if reference == pod.name or reference in pod.owners]
        pods = [pod for pod in in_any_namespace if pod.namespace == namespace]
        if pods:
            return pods
        error = UsageError(f"the input has no {reference} in namespace {namespace}")
        if in_any_namespace:
            error.hints.append(f"there is one in {in_any_namespace[0].namespace}; see -n and --to-namespace")
        raise error

    def service(self, name: str, namespace: str) -> Service:
        if (namespace, name) not in self._services:
            raise UsageError(f"the input has no service/{name} in namespace {namespace}")
        return self._services[namespace, name]

    def endpoint_slices(self, service: Service) -> list[Object]:
        return self._slices[service.namespace, service.name]

    def runs_cilium(self) -> bool:
        return self._runs_cilium


def _group_of(manifest: Object) -> str:
    api_version: str = manifest["apiVersion"]
    return api_version.rpartition("/")[0]


class _ObjectKey(NamedTuple):
    kind: str
    name: str
    # Empty for a cluster-scoped object.
    namespace: str = ""
    # Empty for a built-in kind, which may have been served by several groups.
    group: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def _refuse_conflicts(objects: list[ManifestObject], default_namespace: str) -> None:
    """If one object is defined in two ways, the verdict would depend on the order of the files."""
    seen: dict[_ObjectKey, ManifestObject] = {}
    for found in objects:
        key = _object_key(found.manifest, namespace_of(found.manifest, default_namespace))
        if key is None:
            continue
        first = seen.setdefault(key, found)
        if first is not found and _relevant_content(first.manifest) != _relevant_content(found.manifest):
            raise InputError(
                f"{key} is defined in two different ways, "
                f"at {first.file}:{first.line('')} and {found.file}:{found.line('')}",
                "give the files of one cluster only; for a kustomize overlay, use -k",
            )


def _object_key(manifest: Object, namespace: str) -> _ObjectKey | None:
    """None for an object that has no name of its own, or that cannot change a verdict."""
    group = _group_of(manifest)
    kind = manifest["kind"]
    name = str(dig(manifest, "metadata", "name") or "")
    if not name:
        return None
    custom_kind = find_custom_kind(group, kind)
    if custom_kind:
        return _ObjectKey(kind, name, custom_kind.scope_of(manifest, namespace), group)
    if is_network_policy(manifest) or (group, kind) == _ENDPOINT_SLICE:
        return _ObjectKey(kind, name, namespace)
    if "." in group:
        return None
    if kind in WORKLOAD_KINDS or kind == "Service":
        return _ObjectKey(kind, name, namespace)
    if kind == "Namespace":
        return _ObjectKey(kind, name)
    return None


def _relevant_content(manifest: Object) -> Object:
    """Without the parts that cannot change a verdict, such as annotations."""
    metadata = {key: dig(manifest, "metadata", key) or None for key in ("labels", "ownerReferences")}
    return manifest | {"apiVersion": "", "metadata": metadata}
