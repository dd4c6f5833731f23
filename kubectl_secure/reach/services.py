"""A Service: policies never see its address or port, only the pod and port behind them."""

from dataclasses import dataclass
from typing import NamedTuple

from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.ports import Ports, protocol_of


class ServicePort(NamedTuple):
    name: str
    protocol: str
    port: int
    target: int | str

    def on(self, backend: Endpoint) -> Ports:
        """Empty for a pod that lacks the named port, and so is no backend of this one."""
        number = backend.ports.get((self.protocol, self.target)) if isinstance(self.target, str) else self.target
        return Ports.one(self.protocol, number) if number else Ports()


@dataclass(frozen=True)
class Service:
    namespace: str
    name: str
    selector: dict[str, str]
    ports: tuple[ServicePort, ...]
    addresses: tuple[shapes.Address, ...]
    headless: bool
    external_name: str
    load_balancers: tuple[shapes.Address, ...]

    def __str__(self) -> str:
        return f"{self.namespace}/service/{self.name}"


def parse_service(manifest: Object, namespace: str) -> Service:
    with shapes.blaming("Service", namespace, manifest):
        spec = shapes.mapping(manifest.get("spec"), "spec")
        ports = []
        for entry in shapes.sequence(spec.get("ports"), "ports"):
            port = shapes.port_number(shapes.mapping(entry, "a port").get("port"), "port")
            target = entry.get("targetPort") or port
            target = target if isinstance(target, str) else shapes.port_number(target, "targetPort")
            name = shapes.text(entry.get("name"), "a port's name")
            ports.append(ServicePort(name, protocol_of(entry.get("protocol")), port, target))
        texts = [spec.get("clusterIP"), *shapes.sequence(spec.get("clusterIPs"), "clusterIPs")]
        texts += shapes.sequence(spec.get("externalIPs"), "externalIPs")
        ingress = shapes.sequence(dig(manifest, "status", "loadBalancer", "ingress"), "loadBalancer.ingress")
        return Service(
            namespace,
            shapes.name_of(manifest),
            shapes.labels(spec.get("selector"), "selector"),
            tuple(ports),
            tuple(filter(None, map(shapes.address, texts))),
            spec.get("clusterIP") == "None",
            shapes.text(spec.get("externalName"), "externalName") if spec.get("type") == "ExternalName" else "",
            tuple(filter(None, (shapes.address(dig(entry, "ip")) for entry in ingress))),
        )
