"""Change one part of a YAML or JSON text, and leave every other character where it was.

A round trip through any YAML library restyles something: indents, quotes, long lines or line ends.
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass
class Node:
    """Unlike PyYAML's, an alias stays where it is written, and a block ends before the comments that follow it."""

    start: int
    end: int
    column: int
    kind: type[yaml.Event]
    text: str = ""
    flow: bool = False
    children: list["Node"] = field(default_factory=list)

    @property
    def pairs(self) -> list[tuple["Node", "Node"]]:
        is_mapping = self.kind is yaml.MappingStartEvent
        return list(zip(self.children[::2], self.children[1::2], strict=True)) if is_mapping else []

    def get(self, key: str) -> "Node | None":
        return {name.text: value for name, value in self.pairs}.get(key)


def parse(text: str) -> Node:
    events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)

    def build(event: Any) -> Node:
        start, column = event.start_mark.index, event.start_mark.column
        end = start + len(text[start : event.end_mark.index].rstrip())
        node = Node(start, end, column, type(event), getattr(event, "value", ""))
        if isinstance(event, yaml.CollectionStartEvent):
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                node.children.append(build(inner))
            node.flow = bool(event.flow_style)
            node.end = inner.end_mark.index if node.flow and inner.end_mark else node.children[-1].end
        return node

    return build(next(event for event in events if isinstance(event, yaml.NodeEvent)))


def put(text: str, mapping: Node, key: str, value: object, *, replacing: Collection[str] = ()) -> str:
    """The pair takes the place of the first that it replaces, or else comes last."""
    doomed = [(name, old) for name, old in mapping.pairs if name.text == key or name.text in replacing]
    if mapping.flow:
        kept = [text[name.start : old.end] for name, old in mapping.pairs if (name, old) not in doomed]
        if len(doomed) == 1:
            name, old = doomed[0]
            return text[: name.start] + _flow(text, mapping, value, key) + text[old.end :]
        return _refill(text, mapping, [*kept, _flow(text, mapping, value, key)])
    indent = _newline(text) + " " * mapping.children[0].column
    lines = indent.join(block({key: value}))
    if not doomed:
        end = _end_of_line(text, mapping.end)
        return text[:end] + indent + lines + text[end:]
    for name, old in reversed(doomed[1:]):
        before = text[: name.start - name.column].removesuffix("\n").removesuffix("\r")
        text = before + text[_end_of_line(text, old.end) :]
    name, old = doomed[0]
    return text[: name.start] + lines + text[_end_of_line(text, old.end) :]


def append(text: str, mapping: Node, key: str, item: object) -> str:
    """To the list under `key`, which may be absent or null."""
    items = mapping.get(key)
    if not items or not items.children:
        return put(text, mapping, key, [item])
    if items.flow:
        end = items.children[-1].end
        return text[:end] + "," + (_lead(text, items) or " ") + _flow(text, items, item) + text[end:]
    dash = text.rindex("-", 0, items.children[0].start)
    indent = _newline(text) + " " * len(_LINE_END.split(text[:dash])[-1])
    end = _end_of_line(text, items.end)
    return text[:end] + indent + indent.join(block([item])) + text[end:]


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _scalar(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # kubectl reads more words as booleans and numbers than PyYAML does: `y`, `n`, `1e3`, `0o7`.
    risky = text.lower() in ("y", "n") or text.lstrip("+-._")[:1].isdecimal() or not text.isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if risky else None)


_Dumper.add_representer(str, _scalar)


def block(value: object) -> list[str]:
    """As lines, in the style that kubectl writes."""
    return yaml.dump(value, Dumper=_Dumper, width=2**30, sort_keys=False, allow_unicode=True).splitlines()


def _flow(text: str, parent: Node, value: object, key: str = "") -> str:
    """JSON, which is YAML's flow style too. It takes one line if its siblings share one."""
    lead = _lead(text, parent)
    step = re.search(r"[\r\n]([ \t]+)", text)
    spelled = json.dumps(value, ensure_ascii=False, indent=(step[1] if step else "") if lead else None)
    return (f'"{key}": ' if key else "") + spelled.replace("\n", lead)


def _lead(text: str, parent: Node) -> str:
    """The line end and indent before the first child, if it starts a line."""
    found = parent.children and re.search(r"(\r\n|\r|\n)[ \t]*\Z", text[parent.start : parent.children[0].start])
    return found[0] if found else ""


def _refill(text: str, parent: Node, parts: list[str]) -> str:
    inner = parent.children
    start, end = (inner[0].start, inner[-1].end) if inner else (parent.end - 1, parent.end - 1)
    return text[:start] + ("," + (_lead(text, parent) or " ")).join(parts) + text[end:]


def _newline(text: str) -> str:
    return found[0] if (found := _LINE_END.search(text)) else "\n"


def _end_of_line(text: str, index: int) -> int:
    return found.start() if (found := _LINE_END.search(text, index)) else len(text)
