"""Build a document's data, and a compact table of its lines, in one pass."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from kubectl_secure.yamltext.loader_scalars import key_text

MAX_DEPTH = 100
MERGE = object()
_NO_KEY = object()
# A place is one integer: a line in the high half, and in the low half where the places of its children start.
_HALF = 32
_LOW = 2**_HALF - 1


@dataclass
class Fault(Exception):
    line: int
    problem: str


class Document:
    """Give it nodes in the order in which they are written, then read `data`."""

    __slots__ = ("_key", "_key_line", "_open", "_places", "_root", "_table", "data", "flaw", "index", "node")

    def __init__(self, index: int) -> None:
        self.index = index
        self.data: Any = None
        # Valid YAML that JSON cannot hold. It matters only if this turns out to be a Kubernetes object.
        self.flaw: Fault | None = None
        # The innermost collection that is still open.
        self.node: Any = None
        self._places: Any = None
        self._key: Any = _NO_KEY
        self._key_line = 0
        self._open: list[tuple[Any, Any, Any, int, int]] = []
        self._table = array("Q")
        self._root = 0

    @property
    def depth(self) -> int:
        return len(self._open)

    @property
    def wants_key(self) -> bool:
        return self._key is _NO_KEY and type(self.node) is dict

    def begin(self, kind: type, line: int) -> None:
        if len(self._open) >= MAX_DEPTH:
            raise too_deep(line)
        self._open.append((self.node, self._places, self._key, self._key_line, line))
        self.node, self._places, self._key = kind(), kind(), _NO_KEY

    def end(self) -> int:
        """Returns where the places of the collection's children start."""
        node, start = self.node, len(self._table)
        self._table.extend(self._places.values() if type(node) is dict else self._places)
        self.node, self._places, self._key, self._key_line, line = self._open.pop()
        self.add(node, line, start)
        return start

    def add(self, value: Any, line: int, start: int = 0) -> None:
        node, key = self.node, self._key
        if type(node) is list:
            node.append(value)
            self._places.append(line << _HALF | start)
        elif node is None:
            self.data, self._root = value, line << _HALF | start
        elif key is _NO_KEY:
            self._key = value if type(value) is str or value is MERGE else self._odd_key(value, line)
            self._key_line = line
        else:
            self._key = _NO_KEY
            if key is MERGE:
                self._merge(value, start)
            else:
                node[key] = value
                self._places[key] = self._key_line << _HALF | start

    def _odd_key(self, key: Any, line: int) -> str:
        if isinstance(key, int | float):
            return key_text(key)
        self.flaw = self.flaw or Fault(line, "a key must be text, a number or a boolean")
        return ""

    def _merge(self, value: Any, start: int) -> None:
        """As in go-yaml v2, and against the YAML specification, a merge replaces the keys written before it."""
        parts = [(value, start)]
        if type(value) is list:
            parts = [(item, self._table[start + index] & _LOW) for index, item in enumerate(value)]
        for mapping, first in reversed(parts):
            if type(mapping) is not dict:
                raise Fault(self._key_line, "<< takes a mapping or a list of mappings")
            self.node.update(mapping)
            self._places.update(zip(mapping, self._table[first : first + len(mapping)], strict=True))

    def line(self, path: Iterable[str | int]) -> int:
        """Of the key or item at this path, or of its nearest parent that is there."""
        node, place = self.data, self._root
        for part in path:
            if type(node) is dict and part in node:
                index, node = list(node).index(part), node[part]
            elif type(node) is list and str(part).isdecimal() and int(part) < len(node):
                index, node = int(part), node[int(part)]
            else:
                break
            place = self._table[(place & _LOW) + index]
        return place >> _HALF


def too_deep(line: int) -> Fault:
    return Fault(line, f"nested more than {MAX_DEPTH} levels deep")
