"""From the names that a person gives to the pod-to-pod paths they stand for, and one verdict on them all."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kubectl_secure.errors import UsageError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.workload import KINDS
from kubectl_secure.reach.endpoints import Endpoint, node, outside
from kubectl_secure.reach.evaluation import Network, Path, Side, Verdict
from kubectl_secure.reach.inventory import Inventory
from kubectl_secure.reach.ports import ALL, PROTOCOLS, Ports
from kubectl_secure.reach.services import Service, ServicePort

_SHORT = {"po": "Pod", "rc": "ReplicationController", "deploy": "Deployment", "sts": "StatefulSet"}
_SHORT |= {"ds": "DaemonSet", "rs": "ReplicaSet", "cj": "CronJob", "svc": "Service"}
_WORDS = _SHORT | {kind.lower() + ending: kind for kind in (*KINDS, "Service") for ending in ("", "s")}
Leg = tuple[Endpoint, Ports]


class Unknown(Exception):
    """Why an end of the connection cannot be found out."""


class Port(NamedTuple):
    protocol: str
    port: int | str


@dataclass
class Answer:
    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why not even an open path is sure.
    doubt: str = ""

    @property
    def verdict(self) -> Verdict:
        """A connection that fails for some of the pods cannot be relied on."""
        verdicts = {path.verdict for path in self.paths}
        if self.doubt or not verdicts:
            return "unknown"
        return "blocked" if "blocked" in verdicts else "unknown" if "unknown" in verdicts else "allowed"


def parse_port(text: str) -> Port:
    port, slash, protocol = text.partition("/")
    protocol = protocol.upper() if slash else "TCP"
    if protocol in PROTOCOLS and port.isascii():
        if port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16:
            return Port(protocol, int(port))
        if port.replace("-", "").isalnum() and any(map(str.isalpha, port)):
            return Port(protocol, port)
    raise UsageError(f"--port takes a number to 65535 or a name, then /TCP, /UDP or /SCTP if need be; not {text!r}")


def _split(reference: str) -> tuple[str, str]:
    word, _, name = reference.rpartition("/")
    if not name or not (kind := _WORDS.get(word.lower().partition(".")[0] or "pod")):
        raise UsageError(f"{reference!r} is neither an IP address nor the TYPE/NAME of a workload or Service")
    return kind, name


def find_sources(inventory: Inventory, reference: str, namespace: str, answer: Answer) -> list[Endpoint]:
    found = _find(inventory, reference, namespace, answer)
    return _backends(inventory, found) if isinstance(found, Service) else found


def ask(
    network: Network, sources: list[Endpoint], reference: str, namespace: str, port: Port | None, answer: Answer
) -> None:
    found = _find(network.inventory, reference, namespace, answer)
    if isinstance(found, Service):
        legs = service_legs(network.inventory, found, port, answer)
    else:
        legs = [(pod, _asked_of(pod, port)) for pod in found]
    # A workload's replicas are different pods to each other, and so is a pod to itself behind a Service.
    direct = not isinstance(found, Service) and len(sources) == len(legs) == 1
    if direct and sources[0].name.startswith("pod/") and str(sources[0]) == str(legs[0][0]):
        asked = legs[0][1]
        answer.paths.append(Path(sources[0], legs[0][0], asked, Side(asked, asked), Side(asked, asked)))
        answer.notes.append("no policy can block a pod's access to itself")
        return
    answer.paths += [network.path(source, target, asked) for source in sources for target, asked in legs]


def _find(inventory: Inventory, reference: str, namespace: str, answer: Answer) -> list[Endpoint] | Service:
    if address := shapes.address(reference):
        return _at(inventory, address, namespace, answer)
    kind, name = _split(reference)
    found = inventory.service(name, namespace) if kind == "Service" else inventory.workload(kind, name, namespace)
    if found is None:
        raise Unknown(f"you may not read {reference} in {namespace}")
    return found


def _at(inventory: Inventory, address: shapes.Address, namespace: str, answer: Answer) -> list[Endpoint] | Service:
    all_services, all_pods = inventory.services(None), inventory.pods(None)
    services = (inventory.services(namespace) if all_services is None else all_services) or []
    pods = (inventory.pods(namespace) if all_pods is None else all_pods) or []
    for service in services:
        if address in service.addresses:
            answer.notes.append(f"{address} is {service}")
            return service
    for pod in pods:
        if address in pod.addresses and not pod.host_network:
            answer.notes.append(f"{address} is {pod}")
            return [replace(pod, addresses=(address,))]
    if any(address in pod.node_addresses or address in pod.addresses for pod in pods):
        answer.notes.append(f"{address} is a node's")
        return [node(address)]
    for service in services:
        if address in service.load_balancers:
            raise Unknown(
                f"{address} is the load balancer of {service}, and Kubernetes does not define "
                "which addresses policies see through one; name the Service instead"
            )
    if all_services is None or all_pods is None:
        in_use = [each for service in services for each in service.addresses]
        in_use += [each for pod in pods for each in pod.addresses]
        if _may_be_in_cluster(address, in_use):
            answer.doubt = f"{address} may be a pod's or a Service's, and you may not list those of every namespace"
        else:
            answer.notes.append(f"{address} is public, so it was taken to be no pod's or Service's")
    return [outside(address)]


def _may_be_in_cluster(address: shapes.Address, in_use: list[shapes.Address]) -> bool:
    """Pods often have public IPv6 addresses, and some clusters take their IPv4 ranges from public space too."""
    if not address.is_global or address.version == 6:
        return True
    return any(each.version == 4 and each.packed[0] == address.packed[0] for each in in_use)


def _asked_of(pod: Endpoint, port: Port | None) -> Ports:
    if port is None:
        return ALL
    number = port.port if isinstance(port.port, int) else pod.ports.get((port.protocol, port.port))
    if number is None:
        raise UsageError(f"{pod} has no {port.protocol} port named {port.port}")
    return Ports.one(port.protocol, number)


def _backends(inventory: Inventory, service: Service) -> list[Endpoint]:
    if not service.selector:
        raise Unknown(f"{service} has no selector, so it names no pod")
    if (pods := inventory.pods(service.namespace)) is None:
        raise Unknown(f"you may not list the pods behind {service}")
    if not (found := [pod for pod in pods if service.selector.items() <= pod.labels.items()]):
        raise Unknown(f"{service} selects no pod")
    return found


def service_legs(inventory: Inventory, service: Service, port: Port | None, answer: Answer) -> list[Leg]:
    if service.external_name:
        raise Unknown(f"{service} is an ExternalName for {service.external_name}; give that host's address to --to")
    chosen = [p for p in service.ports if not port or (p.protocol == port.protocol and port.port in (p.port, p.name))]
    if service.headless and service.selector and not (port and isinstance(port.port, str)) and (port or not chosen):
        # Its name resolves to the pods themselves, so no port is translated.
        return [(pod, _asked_of(pod, port)) for pod in _backends(inventory, service)]
    if not chosen:
        offered = ", ".join(f"{p.port}/{p.protocol} (to {p.target})" for p in service.ports) or "none"
        raise UsageError(f"{service} has no such port; it has {offered}")
    if not service.selector:
        return _slice_legs(inventory, service, chosen, answer)
    legs = [(pod, Ports.of(span for p in chosen for span in p.on(pod).spans)) for pod in _backends(inventory, service)]
    if not any(ports for _, ports in legs):
        raise Unknown(f"no pod behind {service} has a port named {chosen[0].target}")
    return [leg for leg in legs if leg[1]]


def _slice_legs(inventory: Inventory, service: Service, chosen: list[ServicePort], answer: Answer) -> list[Leg]:
    legs: list[Leg] = []
    for each in inventory.slices(service) or ():
        numbers = {str(dig(p, "name") or ""): dig(p, "port") for p in shapes.sequence(each.get("ports"), "ports")}
        served = [(p.protocol, shapes.port_number(numbers[p.name], "port")) for p in chosen if numbers.get(p.name)]
        ports = Ports.of((protocol, number, number) for protocol, number in served)
        for entry in shapes.sequence(each.get("endpoints"), "endpoints") if ports else ():
            if address := shapes.address(dig(entry, "addresses", 0)):
                found = _at(inventory, address, service.namespace, answer)
                legs += [] if isinstance(found, Service) else [(pod, ports) for pod in found]
    if not legs:
        raise Unknown(f"{service} has no selector, and no EndpointSlice in sight says where it leads")
    return legs
