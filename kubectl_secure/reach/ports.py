"""Ports and sets of ports, over the three protocols that NetworkPolicy governs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubectl_secure.errors import InputError, UsageError

PROTOCOLS = ("TCP", "UDP", "SCTP")
MAX_PORT = 65535


class PortRange(NamedTuple):
    protocol: str
    first: int
    last: int

    def __str__(self) -> str:
        if self.first == self.last:
            return f"{self.first}/{self.protocol}"
        return f"{self.first}-{self.last}/{self.protocol}"


@dataclass(frozen=True, slots=True)
class PortSet:
    # Sorted, and with gaps between them, so that equal sets compare equal.
    ranges: tuple[PortRange, ...] = ()

    @classmethod
    def of(cls, ranges: Iterable[PortRange]) -> "PortSet":
        merged: list[PortRange] = []
        for current in sorted(ranges):
            previous = merged[-1] if merged else None
            if previous and previous.protocol == current.protocol and current.first <= previous.last + 1:
                merged[-1] = PortRange(current.protocol, previous.first, max(previous.last, current.last))
            else:
                merged.append(current)
        return cls(tuple(merged))

    @classmethod
    def single(cls, protocol: str, number: int) -> "PortSet":
        return cls((PortRange(protocol, number, number),))

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __or__(self, other: "PortSet") -> "PortSet":
        if not self.ranges:
            return other
        if not other.ranges:
            return self
        return PortSet.of(self.ranges + other.ranges)

    def __and__(self, other: "PortSet") -> "PortSet":
        if self is ALL_PORTS:
            return other
        if other is ALL_PORTS:
            return self
        overlaps = []
        for protocol, first, last in self.ranges:
            for other_protocol, other_first, other_last in other.ranges:
                if protocol == other_protocol and first <= other_last and other_first <= last:
                    overlaps.append(PortRange(protocol, max(first, other_first), min(last, other_last)))
        return PortSet.of(overlaps)

    def __sub__(self, other: "PortSet") -> "PortSet":
        return self & other._complement()

    def _complement(self) -> "PortSet":
        gaps = []
        for protocol in PROTOCOLS:
            start = 1
            for each in self.ranges:
                if each.protocol == protocol:
                    gaps.append(PortRange(protocol, start, each.first - 1))
                    start = each.last + 1
            gaps.append(PortRange(protocol, start, MAX_PORT))
        return PortSet.of(gap for gap in gaps if gap.first <= gap.last)

    def as_strings(self) -> list[str]:
        return [str(each) for each in self.ranges]

    def __str__(self) -> str:
        if self == ALL_PORTS:
            return "all ports"
        return ", ".join(self.as_strings()) or "no port"


NO_PORTS = PortSet()
ALL_PORTS = PortSet.of(PortRange(protocol, 1, MAX_PORT) for protocol in PROTOCOLS)


class Port(NamedTuple):
    """One port, by its number or by the name that a container gives it."""

    protocol: str
    port: int | str

    def resolve(self, named_ports: Mapping["Port", int]) -> PortSet:
        """The port on a pod that has these named ports. It is empty if the pod lacks the name."""
        number = self.port if isinstance(self.port, int) else named_ports.get(self)
        return PortSet.single(self.protocol, number) if number else NO_PORTS


def parse_port_flag(text: str) -> Port:
    port, slash, protocol = text.partition("/")
    protocol = protocol.upper() if slash else "TCP"
    if protocol in PROTOCOLS and port.isascii():
        if port.isdecimal() and len(port) <= 5 and 0 < int(port) <= MAX_PORT:
            return Port(protocol, int(port))
        if port.replace("-", "").isalnum() and any(map(str.isalpha, port)):
            return Port(protocol, port)
    raise UsageError(f"--port takes a number to 65535 or a name, then /TCP, /UDP or /SCTP if need be; not {text!r}")


def parse_protocol(value: Any) -> str:
    if value is None or value == "":
        return "TCP"
    if value not in PROTOCOLS:
        raise InputError(f"a protocol must be one of {', '.join(PROTOCOLS)}")
    return str(value)
