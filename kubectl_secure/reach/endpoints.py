"""The ends of a connection: a pod, the pods of a template, a node or an outside address; and Services."""

from dataclasses import dataclass, field, replace
from typing import Any

from kubectl_secure.objects import shapes
from kubectl_secure.objects.embedded import find_embedded
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.kinds import WORKLOAD_KINDS, WorkloadKind
from kubectl_secure.objects.selectors import Requirement, Selector
from kubectl_secure.reach.ports import Port, parse_protocol

_POD = WORKLOAD_KINDS["Pod"]
_MAX_ORDINALS = 100
# The API server cuts a generateName to this length before it adds a random suffix.
_MAX_GENERATE_NAME = 58
# Stands for the part of a label's value that a controller generates. No valid label or name contains it.
_GENERATED = "*"


@dataclass(eq=False, slots=True)
class Endpoint:
    name: str
    # Empty for an address that is no pod's.
    namespace: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    # The labels that the pods of a template will also have, each with as much of its value as is known: a prefix.
    generated_labels: dict[str, str] = field(default_factory=dict)
    named_ports: dict[Port, int] = field(default_factory=dict)
    addresses: tuple[shapes.Address, ...] = ()
    # Also true of a node's own address.
    host_network: bool = False
    # Each as kind/name, the nearest first.
    owners: tuple[str, ...] = ()
    # Those of the node that it runs on. Empty when that is not known.
    node_addresses: tuple[shapes.Address, ...] = ()

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def is_pod(self) -> bool:
        return bool(self.namespace)

    def is_same_pod(self, other: "Endpoint") -> bool:
        """False for a template, which stands for several pods."""
        return self.name == other.name and self.namespace == other.namespace and self.name.startswith("pod/")

    def shares_node_with(self, other: "Endpoint") -> bool:
        return any(address in self.node_addresses for address in other.node_addresses)

    def is_selected_by(self, selector: Selector) -> bool | None:
        """None when the value of a generated label decides."""
        return selector.evaluate(self.labels, self.generated_labels)

    def why_selection_is_unknown(self, selector: Selector, owner: object) -> str:
        """For a selector that gave None. `owner` is the policy or Service that has it."""
        undecided = [each for each in selector.requirements if self.meets(each) is None]
        return f"{owner} selects by {undecided[0].key}, whose value is not known from the template of {self}"

    def meets(self, requirement: Requirement) -> bool | None:
        return requirement.evaluate(self.labels, self.generated_labels)


def outside_endpoint(address: shapes.Address) -> Endpoint:
    return Endpoint(str(address), addresses=(address,))


def node_endpoint(address: shapes.Address) -> Endpoint:
    return Endpoint(str(address), addresses=(address,), host_network=True, node_addresses=(address,))


def has_ended(pod: Object) -> bool:
    """Such a pod takes no traffic, and its address may be another's by now."""
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def pod_endpoint(pod: Object, namespace: str) -> Endpoint:
    return workload_endpoints(_POD, pod, namespace)[0]


def workload_endpoints(kind: WorkloadKind, manifest: Object, namespace: str) -> list[Endpoint]:
    """One, except for a kind such as StatefulSet, whose pods a policy can tell apart by their ordinals."""
    with shapes.naming_object(kind.name, namespace, manifest):
        pod = manifest
        for key in kind.template_path:
            pod = shapes.mapping(pod.get(key), key)
        metadata = shapes.mapping(pod.get("metadata"), "metadata")
        spec = shapes.mapping(pod.get("spec"), "spec")
        labels = shapes.labels(metadata.get("labels"), "labels")
        endpoint = Endpoint(
            name=f"{kind.name.lower()}/{shapes.name_of(manifest)}",
            namespace=namespace,
            labels=labels,
            named_ports=_named_ports(spec),
            owners=_owners(manifest, labels),
            addresses=_status_addresses(pod, "podIP"),
            node_addresses=_status_addresses(pod, "hostIP"),
            host_network=spec.get("hostNetwork") is True,
        )
    # A Job with a manualSelector gets none of the usual labels.
    if not kind.pod_labels or dig(manifest, *kind.template_path[:-1], "manualSelector"):
        return [endpoint]
    return [_with_controller_labels(endpoint, kind, manifest, ordinal) for ordinal in _ordinals(kind, manifest)]


def custom_resource_endpoints(manifest: Object, namespace: str) -> list[Endpoint]:
    """One for each pod template in a custom resource, such as an Argo Rollout, whose pods a Service may select."""
    name = shapes.name_of(manifest)
    endpoints = []
    for embedded in find_embedded(manifest):
        if not embedded.has_metadata:
            continue
        template = dig(manifest, *embedded.path[:-1])
        metadata = {"name": name, "labels": dig(template, "metadata", "labels")}
        endpoint = pod_endpoint({"metadata": metadata, "spec": template["spec"]}, namespace)
        endpoint.name = f"{manifest['kind'].lower()}/{name}"
        endpoints.append(endpoint)
    return endpoints


def _ordinals(kind: WorkloadKind, manifest: Object) -> range:
    if not any("{ordinal}" in pattern for pattern in kind.pod_labels.values()):
        return range(1)
    start = dig(manifest, "spec", "ordinals", "start")
    if not isinstance(start, int):
        start = 0
    replicas = dig(manifest, "spec", "replicas")
    if not isinstance(replicas, int) or replicas < 1:
        replicas = 1
    return range(start, start + min(replicas, _MAX_ORDINALS))


def _with_controller_labels(template: Endpoint, kind: WorkloadKind, manifest: Object, ordinal: int) -> Endpoint:
    owner = _pod_owner_name(kind, manifest)
    added = kind.labels_of_pod(owner=owner, uid=_GENERATED, revision=_GENERATED, ordinal=ordinal)
    labels = {}
    generated = {}
    for key, value in added.items():
        # The server writes a Job's labels into its template. A template never decides the revision's hash.
        if key in template.labels and "{revision}" not in kind.pod_labels[key]:
            labels[key] = template.labels[key]
        elif _GENERATED in value:
            generated[key] = value.partition(_GENERATED)[0]
        else:
            labels[key] = value
    labels |= {key: value for key, value in template.labels.items() if key not in added}
    return replace(template, labels=labels, generated_labels=generated)


def _pod_owner_name(kind: WorkloadKind, manifest: Object) -> str:
    """The name of the object that its pods will have as their controller."""
    name = dig(manifest, "metadata", "name")
    if not name:
        prefix = str(dig(manifest, "metadata", "generateName") or "")
        return prefix[:_MAX_GENERATE_NAME] + _GENERATED
    return f"{name}-{_GENERATED}" if kind.creates else str(name)


def _status_addresses(pod: Object, key: str) -> tuple[shapes.Address, ...]:
    """From a status field and its plural, such as podIP and podIPs."""
    entries = shapes.sequence(dig(pod, "status", f"{key}s"), f"{key}s")
    if has_ended(pod):
        return ()
    if entries:
        return _parse_addresses([dig(entry, "ip") for entry in entries])
    return _parse_addresses([dig(pod, "status", key)])


def _parse_addresses(values: list[Any]) -> tuple[shapes.Address, ...]:
    """Values that are not addresses are left out."""
    return tuple(filter(None, map(shapes.address, values)))


def _named_ports(spec: Object) -> dict[Port, int]:
    init_containers = shapes.sequence(spec.get("initContainers"), "initContainers")
    sidecars = [container for container in init_containers if dig(container, "restartPolicy") == "Always"]
    named_ports: dict[Port, int] = {}
    for container in shapes.sequence(spec.get("containers"), "containers") + sidecars:
        ports = shapes.mapping(container, "a container").get("ports")
        for entry in shapes.sequence(ports, "ports"):
            port = shapes.mapping(entry, "a port")
            name = shapes.text(port.get("name"), "a port's name")
            if name and port.get("containerPort") is not None:
                number = shapes.port_number(port["containerPort"], "containerPort")
                named_ports.setdefault(Port(parse_protocol(port.get("protocol")), name), number)
    return named_ports


def _owners(manifest: Object, labels: dict[str, str]) -> tuple[str, ...]:
    owners = []
    for reference in shapes.sequence(dig(manifest, "metadata", "ownerReferences"), "ownerReferences"):
        kind = str(dig(reference, "kind") or "Pod")
        name = str(dig(reference, "name"))
        if kind in WORKLOAD_KINDS:
            owners.append(f"{kind.lower()}/{name}")
            owners += _indirect_owners(kind, name, labels)
    return tuple(owners)


def _indirect_owners(owner_kind: str, owner_name: str, labels: dict[str, str]) -> list[str]:
    """An owner that is named NAME-REVISION, as a Deployment's ReplicaSet is, shows the name of its own owner."""
    found = []
    for kind in WORKLOAD_KINDS.values():
        if kind.creates != owner_kind:
            continue
        for key, pattern in kind.pod_labels.items():
            if pattern == "{revision}" and key in labels and owner_name.endswith(f"-{labels[key]}"):
                name = owner_name.removesuffix(f"-{labels[key]}")
                found.append(f"{kind.name.lower()}/{name}")
    return found


@dataclass(frozen=True)
class ServicePort:
    name: str
    protocol: str
    port: int
    target_port: Port


@dataclass(frozen=True)
class Service:
    """Policies never see its address or port, only the pod and port behind them."""

    namespace: str
    name: str
    # None for a Service whose EndpointSlices are written by someone else.
    selector: Selector | None
    ports: tuple[ServicePort, ...]
    # Its cluster IPs and external IPs.
    addresses: tuple[shapes.Address, ...]
    load_balancer_addresses: tuple[shapes.Address, ...]
    headless: bool
    external_name: str

    def __str__(self) -> str:
        return f"{self.namespace}/service/{self.name}"


def parse_service(manifest: Object, namespace: str) -> Service:
    with shapes.naming_object("Service", namespace, manifest):
        spec = shapes.mapping(manifest.get("spec"), "spec")
        ports = tuple(_parse_service_port(entry) for entry in shapes.sequence(spec.get("ports"), "ports"))
        addresses = [spec.get("clusterIP")]
        addresses += shapes.sequence(spec.get("clusterIPs"), "clusterIPs")
        addresses += shapes.sequence(spec.get("externalIPs"), "externalIPs")
        ingress = shapes.sequence(dig(manifest, "status", "loadBalancer", "ingress"), "loadBalancer.ingress")
        labels = shapes.labels(spec.get("selector"), "selector")
        external_name = ""
        if spec.get("type") == "ExternalName":
            external_name = shapes.text(spec.get("externalName"), "externalName")
    requirements = tuple(Requirement(key, "In", (value,)) for key, value in labels.items())
    return Service(
        namespace=namespace,
        name=shapes.name_of(manifest),
        selector=Selector(requirements) if requirements else None,
        ports=ports,
        addresses=_parse_addresses(addresses),
        load_balancer_addresses=_parse_addresses([dig(entry, "ip") for entry in ingress]),
        headless=spec.get("clusterIP") == "None",
        external_name=external_name,
    )


def _parse_service_port(value: Any) -> ServicePort:
    entry = shapes.mapping(value, "a port")
    port = shapes.port_number(entry.get("port"), "port")
    target = entry.get("targetPort") or port
    if not isinstance(target, str):
        target = shapes.port_number(target, "targetPort")
    name = shapes.text(entry.get("name"), "a port's name")
    protocol = parse_protocol(entry.get("protocol"))
    return ServicePort(name, protocol, port, Port(protocol, target))
