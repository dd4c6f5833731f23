"""Sets of ports, over the three protocols that NetworkPolicy governs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kubectl_secure.errors import InputError

PROTOCOLS = ("TCP", "UDP", "SCTP")
LAST = 65535


def protocol_of(value: Any) -> str:
    if value not in (None, "", *PROTOCOLS):
        raise InputError(f"a protocol must be one of {', '.join(PROTOCOLS)}")
    return str(value or "TCP")


@dataclass(frozen=True, slots=True)
class Ports:
    # Protocol, first and last port: sorted, and with gaps between them, so that equal sets compare equal.
    spans: tuple[tuple[str, int, int], ...] = ()

    @classmethod
    def of(cls, spans: Iterable[tuple[str, int, int]]) -> "Ports":
        merged: list[tuple[str, int, int]] = []
        for protocol, first, last in sorted(spans):
            if merged and merged[-1][0] == protocol and first <= merged[-1][2] + 1:
                merged[-1] = (protocol, merged[-1][1], max(last, merged[-1][2]))
            else:
                merged.append((protocol, first, last))
        return cls(tuple(merged))

    @classmethod
    def one(cls, protocol: str, port: int) -> "Ports":
        return cls(((protocol, port, port),))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __or__(self, other: "Ports") -> "Ports":
        return Ports.of(self.spans + other.spans)

    def __and__(self, other: "Ports") -> "Ports":
        if self is ALL or other is ALL:
            return other if self is ALL else self
        return Ports.of(
            (protocol, max(first, low), min(last, high))
            for protocol, first, last in self.spans
            for same, low, high in other.spans
            if protocol == same and first <= high and low <= last
        )

    def __sub__(self, other: "Ports") -> "Ports":
        gaps = []
        for protocol in PROTOCOLS:
            start = 1
            for _, first, last in (span for span in other.spans if span[0] == protocol):
                gaps.append((protocol, start, first - 1))
                start = last + 1
            gaps.append((protocol, start, LAST))
        return self & Ports.of(gap for gap in gaps if gap[1] <= gap[2])

    def words(self) -> Iterator[str]:
        for protocol, first, last in self.spans:
            yield f"{first}/{protocol}" if first == last else f"{first}-{last}/{protocol}"

    def __str__(self) -> str:
        return "all ports" if self == ALL else ", ".join(self.words()) or "no port"


NONE = Ports()
ALL = Ports.of((protocol, 1, LAST) for protocol in PROTOCOLS)
