"""Change parts of a YAML or JSON text, and leave every other character where it was.

A round trip through any YAML library restyles something: indents, quotes, long lines or line ends.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from kubectl_secure.yamltext.spelling import block, inline
from kubectl_secure.yamltext.tree import Node

_LINE_END = re.compile(r"\r\n|\r|\n")
_LEAD = re.compile(r"(\r\n|\r|\n)[ \t]*\Z")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def spliced(text: str, splices: Iterable[Splice], part: slice = slice(0, None)) -> str:
    """In one pass. Insertions at one place keep the order in which they were made."""
    pieces, done = [], part.start
    for splice in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[done : splice.start], splice.text]
        done = splice.end
    return "".join([*pieces, text[done : part.stop]])


class Splicer:
    """Collects changes to one document, in that document's style. Change a node's children before adding to it."""

    def __init__(self, text: str, root: Node, *, flow_as_json: bool = False) -> None:
        self.splices: list[Splice] = []
        self._text = text
        ending = _LINE_END.search(text, root.start) or _LINE_END.search(text)
        self._newline = ending[0] if ending else "\n"
        self._step = next((indent for node, indent in _nested_blocks(root) if node.is_mapping), 2)
        self._dash = next((indent for node, indent in _nested_blocks(root) if node.is_list), 0)
        self._json = flow_as_json or (root.flow and all(key.style == '"' for key, _ in root.pairs))
        self._json_step = self._lead(root).lstrip("\r\n")[root.column :] if root.flow else " " * self._step

    def result(self) -> str:
        return spliced(self._text, self.splices)

    def add(self, parent: Node, more: dict[str, Any] | list[Any]) -> None:
        """Pairs to a mapping, or items to a list."""
        if parent.flow:
            parts = [{key: more[key]} for key in more] if isinstance(more, dict) else [[item] for item in more]
            comma = "," + (self._lead(parent) or " ")
            spelled = comma.join(self._entry(parent, part) for part in parts)
            end = parent.children[-1].end if parent.children else parent.end - 1
            self._put(end, end, comma * bool(parent.children) + spelled)
        elif parent.open_ended and parent.is_mapping:
            start, indent = parent.children[-2].start, self._indent(parent.column)
            self._put(start, start, "".join(line + indent for line in self._block(more)))
        else:
            self._put_lines(parent.end, parent.column, self._block(more))

    def replace(self, parent: Node, index: int, value: object, *, merging: bool = False) -> None:
        """The child at that index. With `merging` it is an alias, which stays, and `value` is laid over it."""
        old = parent.children[index]
        anchor = f"&{old.anchor}" if old.anchor and not old.target else ""
        nested = bool(value) and isinstance(value, dict | list)
        if parent.flow or not nested or (old.flow and old.children):
            spelled = self._flow(parent, value) if parent.flow or nested else self._block(value)[0]
            if isinstance(value, str) and old.style in ("'", '"') and value.isprintable():
                spelled = json.dumps(value) if old.style == '"' else "'" + value.replace("'", "''") + "'"
            if merging:
                spelled = f"{{<<: *{old.anchor}, {inline(value)[1:]}"
            spelled = f"{anchor} {spelled}".lstrip()
            if parent.is_mapping and (old.start == old.end or (old.children and not old.flow)):
                self._put(parent.children[index - 1].end, old.end, f": {spelled}")
            else:
                self._put(old.start, old.end, spelled)
            return
        lines = [f"<<: *{old.anchor}"] * merging + self._block(value)
        if parent.is_list:
            self._put(old.start, old.end, self._indent(old.column).join([anchor] * bool(anchor) + lines))
        else:
            self._put(parent.children[index - 1].end, old.end, f": {anchor}".rstrip())
            self._put_lines(old.end, parent.column + (self._step if isinstance(value, dict) else self._dash), lines)

    def remove(self, mapping: Node, keys: Collection[str]) -> None:
        """At least one pair must stay."""
        pairs = mapping.pairs
        first_kept = next(at for at, (name, _) in enumerate(pairs) if name.text not in keys)
        first = pairs[0][0]
        # After a bracket or a dash, the first key has no line of its own to take with it.
        shares_line = mapping.flow or bool(self._text[first.start - first.column : first.start].strip())
        if first_kept and shares_line:
            self._put(first.start, pairs[first_kept][0].start, "")
        for at, (name, old) in enumerate(pairs):
            if name.text in keys and (at > first_kept or not shares_line):
                if mapping.flow:
                    self._put(pairs[at - 1][1].end, old.end, "")
                else:
                    line = name.start - name.column
                    self._put(line - 1 - self._text.endswith("\r\n", 0, line), self._end_of_line(old.end), "")

    def put(self, mapping: Node, key: str, value: object, *, replacing: Collection[str] = ()) -> None:
        """The pair takes the place of one that it replaces, or else comes last."""
        doomed = [(name, old) for name, old in mapping.pairs if name.text == key or name.text in replacing]
        if not doomed:
            self.add(mapping, {key: value})
            return
        name, old = doomed[-1 if mapping.flow else 0]
        if mapping.flow:
            self._put(name.start, old.end, self._entry(mapping, {key: value}))
        else:
            lines = self._indent(mapping.column).join(self._block({key: value}))
            self._put(name.start, self._end_of_line(old.end), lines)
        self.remove(mapping, {other.text for other, _ in doomed} - {name.text})

    def append(self, mapping: Node, key: str, item: object) -> None:
        """To the list under `key`, which may be absent or null."""
        if (items := mapping.get(key)) and items.children:
            self.add(items, [item])
        else:
            self.put(mapping, key, [item])

    def _put(self, start: int, end: int, text: str) -> None:
        self.splices.append(Splice(start, end, text))

    def _put_lines(self, after: int, column: int, lines: list[str]) -> None:
        end = self._end_of_line(after)
        self._put(end, end, "".join(self._indent(column) + line for line in lines))

    def _block(self, value: object) -> list[str]:
        return block(value, self._step, self._dash)

    def _entry(self, parent: Node, single: dict[str, Any] | list[Any]) -> str:
        if isinstance(single, list):
            return self._flow(parent, single[0])
        [(key, value)] = single.items()
        return f"{self._flow(parent, key)}: {self._flow(parent, value)}"

    def _flow(self, parent: Node, value: object) -> str:
        """JSON among JSON, where it takes one line if its siblings share one."""
        if not (self._json or (parent.flow and parent.children and parent.children[0].style == '"')):
            return inline(value)
        lead = self._lead(parent)
        return json.dumps(value, ensure_ascii=False, indent=self._json_step if lead else None).replace("\n", lead)

    def _lead(self, parent: Node) -> str:
        """The line end and indent before the first child, if it starts a line."""
        found = parent.children and _LEAD.search(self._text[parent.start : parent.children[0].start])
        return found[0] if found else ""

    def _indent(self, column: int) -> str:
        return self._newline + " " * column

    def _end_of_line(self, index: int) -> int:
        return found.start() if (found := _LINE_END.search(self._text, index)) else len(self._text)


def _nested_blocks(parent: Node) -> Iterator[tuple[Node, int]]:
    """Each block that is a key's value, and how far it is indented from that key."""
    for child in parent.children:
        if child.children and not child.flow:
            if parent.is_mapping:
                yield child, child.column - parent.column
            yield from _nested_blocks(child)
