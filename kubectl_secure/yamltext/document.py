"""A YAML or JSON document as plain data, with the line of each key and list item.

An object for each node, as in tree.py, takes three times the time and memory. So the lines are kept in one array of
integers, called places. A place holds a node's line in its high half. For a mapping or list, the low half is the
index in the array at which the places of its children start.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from kubectl_secure.yamltext.scalars import key_text

MAX_DEPTH = 100
# Give this to DocumentBuilder.add for the key `<<`.
MERGE_KEY = object()
_NO_KEY = object()
_LINE_SHIFT = 32
_CHILDREN_MASK = 2**_LINE_SHIFT - 1


@dataclass
class LineError(Exception):
    """What is wrong with a text, and on which line, counted from 1."""

    line: int
    problem: str


def too_deep(line: int) -> LineError:
    return LineError(line, f"nested more than {MAX_DEPTH} levels deep")


@dataclass(eq=False, slots=True)
class Document:
    # Its position among the documents of its file, from 0.
    index: int
    data: Any
    # Set for valid YAML that JSON cannot hold. It matters only if the document is a Kubernetes object.
    json_error: LineError | None
    _root_place: int
    _places: "array[int]"

    def line(self, path: Iterable[str | int]) -> int:
        """The line of the key or item at this path, or of its nearest parent that exists."""
        node = self.data
        place = self._root_place
        for part in path:
            if type(node) is dict and part in node:
                index = list(node).index(part)
                node = node[part]
            elif type(node) is list and str(part).isdecimal() and int(part) < len(node):
                index = int(part)
                node = node[index]
            else:
                break
            place = self._places[(place & _CHILDREN_MASK) + index]
        return place >> _LINE_SHIFT


@dataclass(slots=True)
class _OpenCollection:
    """A mapping or list whose end has not been read yet."""

    data: Any
    # The places of its children. Like `data`, it is a dict or a list.
    places: Any
    line: int
    # The key that is waiting for its value.
    key: Any = _NO_KEY
    key_line: int = 0


class DocumentBuilder:
    """Takes keys and values in the order in which they are written."""

    __slots__ = ("_current", "_json_error", "_parents", "_places")

    def __init__(self) -> None:
        # The root becomes the only item of this list.
        self._current = _OpenCollection([], [], line=0)
        self._parents: list[_OpenCollection] = []
        self._places = array("Q")
        self._json_error: LineError | None = None

    @property
    def depth(self) -> int:
        return len(self._parents)

    @property
    def expects_key(self) -> bool:
        return self._current.key is _NO_KEY and type(self._current.data) is dict

    def begin(self, kind: type, line: int) -> None:
        """Open a dict or a list."""
        if len(self._parents) >= MAX_DEPTH:
            raise too_deep(line)
        self._parents.append(self._current)
        self._current = _OpenCollection(kind(), kind(), line)

    def end(self) -> tuple[Any, int]:
        """Close the innermost collection. Returns it, and the index at which the places of its children start."""
        closed = self._current
        first_child = len(self._places)
        self._places.extend(closed.places.values() if type(closed.data) is dict else closed.places)
        self._current = self._parents.pop()
        self.add(closed.data, closed.line, first_child)
        return closed.data, first_child

    def add(self, value: Any, line: int, first_child: int = 0) -> None:
        """Add the next item, key or value. For a collection, `first_child` is the index that `end` returned."""
        parent = self._current
        key = parent.key
        if key is not _NO_KEY:
            parent.key = _NO_KEY
            if key is MERGE_KEY:
                self._merge(value, first_child)
            else:
                parent.data[key] = value
                parent.places[key] = parent.key_line << _LINE_SHIFT | first_child
        elif type(parent.data) is list:
            parent.data.append(value)
            parent.places.append(line << _LINE_SHIFT | first_child)
        else:
            parent.key = value if type(value) is str or value is MERGE_KEY else self._key_as_text(value, line)
            parent.key_line = line

    def note_json_error(self, line: int, problem: str) -> None:
        """Only the first is kept."""
        if self._json_error is None:
            self._json_error = LineError(line, problem)

    def finish(self, index: int) -> Document:
        return Document(index, self._current.data[0], self._json_error, self._current.places[0], self._places)

    def _key_as_text(self, key: Any, line: int) -> str:
        if isinstance(key, int | float):
            return key_text(key)
        self.note_json_error(line, "a key must be text, a number or a boolean")
        return ""

    def _merge(self, value: Any, first_child: int) -> None:
        """As in go-yaml v2, and against the YAML specification, a merge replaces the keys written before it."""
        parent = self._current
        merged = [(value, first_child)]
        if type(value) is list:
            merged = [(item, self._places[first_child + index] & _CHILDREN_MASK) for index, item in enumerate(value)]
        for mapping, first in reversed(merged):
            if type(mapping) is not dict:
                raise LineError(parent.key_line, "<< takes a mapping or a list of mappings")
            parent.data.update(mapping)
            parent.places.update(zip(mapping, self._places[first : first + len(mapping)], strict=True))
