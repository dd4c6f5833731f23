"""Where each part of a YAML or JSON text is written."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml


@dataclass(eq=False, slots=True)
class Node:
    """Unlike PyYAML's, an alias stays where it is written, and a block ends before the comments that follow it."""

    start: int
    end: int
    # Of a block's keys or dashes, and otherwise of the node's first character.
    column: int
    kind: type[yaml.Event]
    text: str = ""
    anchor: str = ""
    # A scalar's quote, or `|` or `>`.
    style: str = ""
    flow: bool = False
    # It ends in a block scalar whose value would change if a line were put after it.
    open_ended: bool = False
    children: list["Node"] = field(default_factory=list)
    target: "Node | None" = None
    aliases: tuple[int, int] | None = None  # Where the first and the last alias to it start.

    @property
    def is_mapping(self) -> bool:
        return self.kind is yaml.MappingStartEvent

    @property
    def is_list(self) -> bool:
        return self.kind is yaml.SequenceStartEvent

    @property
    def pairs(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True)) if self.is_mapping else []

    @property
    def merged(self) -> list["Node"]:
        """What its `<<` names, the one that prevails first."""
        found = self.get("<<")
        return [] if not found else found.children if found.is_list else [found]

    def get(self, key: str) -> "Node | None":
        return {name.text: value for name, value in self.pairs}.get(key)

    def route(self, key: str | int) -> list["Node"]:
        """The aliases and merged mappings that lead to a child, and then the child. Empty if there is none."""
        if self.target:
            rest = self.target.route(key)
            return [self.target, *rest] if rest else []
        if isinstance(key, int):
            return self.children[key : key + 1] if self.is_list else []
        if own := self.get(key):
            return [own]
        return next(([source, *rest] for source in self.merged if (rest := source.route(key))), [])


def parse(text: str) -> Node:
    return next(documents(text))[0]


def documents(text: str) -> Iterator[tuple[Node, slice]]:
    """Each document's root, and the part of the text that is that document."""
    events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)
    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            start: Any = event.start_mark
            root = _build(text, next(events), events, {})
            yield root, slice(start.index - start.column, next(events).end_mark.index)


def _build(text: str, event: Any, events: Iterator[Any], anchors: dict[str, Node]) -> Node:
    start, stop = event.start_mark.index, event.end_mark.index
    end = start + len(text[start:stop].rstrip(" \t\r\n"))
    node = Node(start, end, event.start_mark.column, type(event), anchor=event.anchor or "")
    if node.kind is yaml.AliasEvent:
        if target := anchors.get(node.anchor):
            node.target, target.aliases = target, (target.aliases[0] if target.aliases else start, start)
        return node
    if node.anchor:
        anchors[node.anchor] = node
    if node.kind is yaml.ScalarEvent:
        node.text, node.style = event.value, event.style or ""
        if node.style in ("|", ">"):
            node.open_ended = not text[end:stop].strip(" \t") or node.text[-2:].isspace()
        return node
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        node.children.append(_build(text, inner, events, anchors))
    node.flow = bool(event.flow_style)
    if node.flow:
        node.end = inner.end_mark.index if inner.end_mark else node.end
    else:
        node.end, node.open_ended = node.children[-1].end, node.children[-1].open_ended
        # libyaml ends this event before the first dash, or after it if the list is not indented.
        node.column = event.end_mark.column - (node.is_list and text[stop : stop + 1] != "-")
    return node
