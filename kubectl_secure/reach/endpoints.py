"""One end of a connection: a pod, the pods of a template, or an address outside the cluster."""

from dataclasses import dataclass, field, replace

from kubectl_secure.objects import shapes
from kubectl_secure.objects.embedded import find_embedded
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.workload import KINDS
from kubectl_secure.reach.ports import protocol_of

_MOST_ORDINALS = 100


@dataclass(eq=False, slots=True)
class Endpoint:
    name: str
    # Empty for an address that is no pod's.
    namespace: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    # By protocol and name.
    ports: dict[tuple[str, str], int] = field(default_factory=dict)
    addresses: tuple[shapes.Address, ...] = ()
    # Also true of a node's own address.
    host_network: bool = False
    # Each as kind/name, the nearest first.
    owners: tuple[str, ...] = ()
    # Those of the node that it runs on. Empty when that is not known.
    node_addresses: tuple[shapes.Address, ...] = ()

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def outside(address: shapes.Address) -> Endpoint:
    return Endpoint(str(address), addresses=(address,))


def node(address: shapes.Address) -> Endpoint:
    return Endpoint(str(address), addresses=(address,), host_network=True, node_addresses=(address,))


def has_ended(pod: Object) -> bool:
    """Such a pod takes no traffic, and its address may be another's by now."""
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def endpoints_of(kind: str, manifest: Object, namespace: str) -> list[Endpoint]:
    """One, except for a StatefulSet, whose pods a policy can tell apart."""
    name = shapes.name_of(manifest)
    with shapes.blaming(kind, namespace, manifest):
        pod = manifest
        for key in KINDS[kind][2]:
            pod = shapes.mapping(pod.get(str(key)), str(key))
        metadata, spec = shapes.mapping(pod.get("metadata"), "metadata"), shapes.mapping(pod.get("spec"), "spec")
        labels, ports = shapes.labels(metadata.get("labels"), "labels"), _named_ports(spec)
        owners = _owners(manifest, labels)
        addresses, node_addresses = _addresses(pod, "podIP"), _addresses(pod, "hostIP")
    on_host = spec.get("hostNetwork") is True
    return [
        Endpoint(f"{kind.lower()}/{name}", namespace, added | labels, ports, addresses, on_host, owners, node_addresses)
        for added in _controllers_labels(kind, name, manifest)
    ]


def custom_endpoints(manifest: Object, namespace: str) -> list[Endpoint]:
    """One for each pod template in a custom resource, such as an Argo Rollout, whose pods a Service may select."""
    name = shapes.name_of(manifest)
    found = []
    for embedded in find_embedded(manifest):
        if embedded.has_metadata:
            template = dig(manifest, *embedded.path[:-1])
            pod = {"metadata": {"name": name, "labels": dig(template, "metadata", "labels")}, "spec": template["spec"]}
            found += endpoints_of("Pod", pod, namespace)
    return [replace(endpoint, name=f"{manifest['kind'].lower()}/{name}") for endpoint in found]


def _addresses(pod: Object, key: str) -> tuple[shapes.Address, ...]:
    """From a status field and its plural, such as podIP and podIPs."""
    listed = shapes.sequence(dig(pod, "status", f"{key}s"), f"{key}s")
    texts = [dig(entry, "ip") for entry in listed] or [dig(pod, "status", key)]
    return () if has_ended(pod) else tuple(filter(None, map(shapes.address, texts)))


def _controllers_labels(kind: str, name: str, manifest: Object) -> list[dict[str, str]]:
    if kind == "Job" and not dig(manifest, "spec", "manualSelector"):
        return [{"job-name": name, "batch.kubernetes.io/job-name": name}]
    if kind != "StatefulSet":
        return [{}]
    start, replicas = dig(manifest, "spec", "ordinals", "start"), dig(manifest, "spec", "replicas")
    start = start if isinstance(start, int) else 0
    count = min(max(replicas, 1), _MOST_ORDINALS) if isinstance(replicas, int) else 1
    return [
        {"statefulset.kubernetes.io/pod-name": f"{name}-{ordinal}", "apps.kubernetes.io/pod-index": str(ordinal)}
        for ordinal in range(start, start + count)
    ]


def _named_ports(spec: Object) -> dict[tuple[str, str], int]:
    starters = shapes.sequence(spec.get("initContainers"), "initContainers")
    sidecars = [container for container in starters if dig(container, "restartPolicy") == "Always"]
    found: dict[tuple[str, str], int] = {}
    for container in shapes.sequence(spec.get("containers"), "containers") + sidecars:
        for port in shapes.sequence(shapes.mapping(container, "a container").get("ports"), "ports"):
            name = shapes.text(shapes.mapping(port, "a port").get("name"), "a port's name")
            if name and port.get("containerPort") is not None:
                number = shapes.port_number(port.get("containerPort"), "containerPort")
                found.setdefault((protocol_of(port.get("protocol")), name), number)
    return found


def _owners(manifest: Object, labels: dict[str, str]) -> tuple[str, ...]:
    owners = []
    for owner in shapes.sequence(dig(manifest, "metadata", "ownerReferences"), "ownerReferences"):
        kind, name = str(dig(owner, "kind") or "Pod"), str(dig(owner, "name"))
        if kind in KINDS:
            owners.append(f"{kind.lower()}/{name}")
        if kind == "ReplicaSet" and name.endswith(suffix := f"-{labels.get('pod-template-hash')}"):
            owners.append(f"deployment/{name.removesuffix(suffix)}")
    return tuple(owners)
