"""What is known of a cluster, and how a TYPE/NAME or an address is resolved in it to pods and ports."""

from dataclasses import dataclass, replace
from typing import Protocol

from kubectl_secure.errors import UsageError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.kinds import SERVICE, WORKLOAD_KINDS, WorkloadKind, find_kind
from kubectl_secure.objects.selectors import Labels
from kubectl_secure.reach.custom_policies.rules import CustomRule
from kubectl_secure.reach.endpoints import Endpoint, Service, ServicePort, node_endpoint, outside_endpoint
from kubectl_secure.reach.policies import NetworkPolicy
from kubectl_secure.reach.ports import ALL_PORTS, NO_PORTS, Port, PortSet

SERVICE_NAME_LABEL = "kubernetes.io/service-name"


class Inventory(Protocol):
    """A result of None always means "cannot be read", which is not the same as "there is none"."""

    def policies(self, namespace: str) -> list[NetworkPolicy] | None: ...

    def custom_rules(self, namespace: str) -> list[CustomRule]:
        """Of the custom policies in that namespace, or of the cluster-scoped ones for an empty name."""

    def namespace_labels(self, namespace: str) -> Labels | None: ...

    def why_labels_are_unknown(self, namespace: str) -> str:
        """Why namespace_labels gave None."""

    def pods(self, namespace: str | None) -> list[Endpoint] | None:
        """Of every namespace, for None."""

    def services(self, namespace: str | None) -> list[Service] | None:
        """Of every namespace, for None."""

    def workload(self, kind: WorkloadKind, name: str, namespace: str) -> list[Endpoint] | None:
        """Raises when there is no such workload."""

    def service(self, name: str, namespace: str) -> Service | None:
        """Raises when there is no such Service."""

    def endpoint_slices(self, service: Service) -> list[Object]: ...

    def runs_cilium(self) -> bool: ...


class UnresolvedEndpoint(Exception):
    """An end of the connection cannot be found out. The message says why."""


@dataclass(frozen=True)
class Destination:
    endpoint: Endpoint
    ports: PortSet


class Resolver:
    """Resolves the names of one query, and collects what the user should be told about them."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.notes: list[str] = []
        # Why an address may have been resolved wrongly, if one may.
        self.unknown_reason = ""
        # The templates that were counted as a Service's backends and may not be, each with the reason.
        self.uncertain_backends: dict[Endpoint, str] = {}

    def resolve(self, reference: str, namespace: str) -> list[Endpoint] | Service:
        address = shapes.address(reference)
        if address:
            return self._resolve_address(address, namespace)
        kind_word, _, name = reference.rpartition("/")
        kind = find_kind(kind_word or "pod", [*WORKLOAD_KINDS.values(), SERVICE])
        if not name or not kind:
            raise UsageError(f"{reference!r} is neither an IP address nor the TYPE/NAME of a workload or Service")
        found: list[Endpoint] | Service | None
        if isinstance(kind, WorkloadKind):
            found = self._inventory.workload(kind, name, namespace)
        else:
            found = self._inventory.service(name, namespace)
        if found is None:
            raise UnresolvedEndpoint(f"you may not read {reference} in {namespace}")
        return found

    def _resolve_address(self, address: shapes.Address, namespace: str) -> list[Endpoint] | Service:
        services = self._inventory.services(None)
        pods = self._inventory.pods(None)
        sees_every_namespace = services is not None and pods is not None
        if services is None:
            services = self._inventory.services(namespace) or []
        if pods is None:
            pods = self._inventory.pods(namespace) or []

        for service in services:
            if address in service.addresses:
                self.notes.append(f"{address} is {service}")
                return service
        for pod in pods:
            if address in pod.addresses and not pod.host_network:
                self.notes.append(f"{address} is {pod}")
                return [replace(pod, addresses=(address,))]
        if any(address in pod.node_addresses or address in pod.addresses for pod in pods):
            self.notes.append(f"{address} is a node's")
            return [node_endpoint(address)]
        for service in services:
            if address in service.load_balancer_addresses:
                raise UnresolvedEndpoint(
                    f"{address} is the load balancer of {service}, and Kubernetes does not define "
                    "which addresses policies see through one; name the Service instead"
                )
        if not sees_every_namespace:
            if _may_be_in_cluster(address, services, pods):
                self.unknown_reason = (
                    f"{address} may be a pod's or a Service's, and you may not list those of every namespace"
                )
            else:
                self.notes.append(f"{address} is public, so it was taken to be no pod's or Service's")
        return [outside_endpoint(address)]

    def backends(self, service: Service) -> list[Endpoint]:
        if not service.selector:
            raise UnresolvedEndpoint(f"{service} has no selector, so it names no pod")
        pods = self._inventory.pods(service.namespace)
        if pods is None:
            raise UnresolvedEndpoint(f"you may not list the pods behind {service}")
        backends = []
        for pod in pods:
            is_selected = pod.is_selected_by(service.selector)
            if is_selected:
                backends.append(pod)
            elif is_selected is None:
                # A copy, since the same template may also be the other end of the connection.
                backend = replace(pod)
                self.uncertain_backends[backend] = pod.why_selection_is_unknown(service.selector, service)
                backends.append(backend)
        if not backends:
            raise UnresolvedEndpoint(f"{service} selects no pod")
        return backends

    def service_destinations(self, service: Service, port: Port | None) -> list[Destination]:
        """`port` is one of the Service's own, or None for all of them."""
        if service.external_name:
            raise UnresolvedEndpoint(
                f"{service} is an ExternalName for {service.external_name}; give that host's address to --to"
            )
        if _is_reached_directly(service, port):
            return pod_destinations(self.backends(service), port)
        service_ports = _chosen_ports(service, port)
        if not service.selector:
            return self._slice_destinations(service, service_ports)
        destinations = []
        for pod in self.backends(service):
            ports = NO_PORTS
            for service_port in service_ports:
                ports |= service_port.target_port.resolve(pod.named_ports)
            # A pod that lacks the named target port is no backend of that port.
            if ports:
                destinations.append(Destination(pod, ports))
        if not destinations:
            raise UnresolvedEndpoint(f"no pod behind {service} has a port named {service_ports[0].target_port.port}")
        return destinations

    def _slice_destinations(self, service: Service, service_ports: list[ServicePort]) -> list[Destination]:
        destinations = []
        for endpoint_slice in self._inventory.endpoint_slices(service):
            ports = _slice_ports(endpoint_slice, service_ports)
            if not ports:
                continue
            for entry in shapes.sequence(endpoint_slice.get("endpoints"), "endpoints"):
                address = shapes.address(dig(entry, "addresses", 0))
                if not address:
                    continue
                found = self._resolve_address(address, service.namespace)
                if not isinstance(found, Service):
                    destinations += [Destination(endpoint, ports) for endpoint in found]
        if not destinations:
            raise UnresolvedEndpoint(f"{service} has no selector, and no EndpointSlice in sight says where it leads")
        return destinations


def pod_destinations(pods: list[Endpoint], port: Port | None) -> list[Destination]:
    if port is None:
        return [Destination(pod, ALL_PORTS) for pod in pods]
    destinations = []
    for pod in pods:
        ports = port.resolve(pod.named_ports)
        if not ports:
            raise UsageError(f"{pod} has no {port.protocol} port named {port.port}")
        destinations.append(Destination(pod, ports))
    return destinations


def _may_be_in_cluster(address: shapes.Address, services: list[Service], pods: list[Endpoint]) -> bool:
    """Pods often have public IPv6 addresses, and some clusters take their IPv4 ranges from public space too."""
    if not address.is_global or address.version == 6:
        return True
    in_use = [each for service in services for each in service.addresses]
    in_use += [each for pod in pods for each in pod.addresses]
    first_octets = {each.packed[0] for each in in_use if each.version == 4}
    return address.packed[0] in first_octets


def _is_reached_directly(service: Service, port: Port | None) -> bool:
    """A headless Service's name resolves to its pods, so a port number is the pod's own and is not translated."""
    if not (service.headless and service.selector):
        return False
    if port is None:
        return not service.ports
    return isinstance(port.port, int)


def _chosen_ports(service: Service, port: Port | None) -> list[ServicePort]:
    chosen = list(service.ports)
    if port is not None:
        chosen = [each for each in chosen if each.protocol == port.protocol and port.port in (each.port, each.name)]
    if not chosen:
        offered = ", ".join(f"{each.port}/{each.protocol} (to {each.target_port.port})" for each in service.ports)
        raise UsageError(f"{service} has no such port; it has {offered or 'none'}")
    return chosen


def _slice_ports(endpoint_slice: Object, service_ports: list[ServicePort]) -> PortSet:
    """A slice's ports are paired with the Service's by name."""
    numbers = {}
    for entry in shapes.sequence(endpoint_slice.get("ports"), "ports"):
        numbers[str(dig(entry, "name") or "")] = dig(entry, "port")
    ports = NO_PORTS
    for service_port in service_ports:
        number = numbers.get(service_port.name)
        if number:
            ports |= PortSet.single(service_port.protocol, shapes.port_number(number, "port"))
    return ports
