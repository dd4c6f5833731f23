"""Where each part of a YAML or JSON text is written, for editing it in place.

This costs three times as much as loader.py's table of lines, so it is built only for a text that is to be edited, and
one document at a time.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

# Valid in JSON, but libyaml refuses these characters or takes them for line breaks.
_NOT_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD]")


@dataclass(eq=False, slots=True)
class Node:
    """Unlike PyYAML's nodes, an alias stays where it is written, and a block ends before the comments after it."""

    start: int
    end: int
    # The column of a block's keys or dashes, and otherwise of the node's first character.
    column: int
    event_type: type[yaml.Event]
    text: str = ""
    # The anchor that it defines, or for an alias the one that it names.
    anchor: str = ""
    # A scalar's quote, or `|` or `>`.
    style: str = ""
    # It is written in brackets or braces.
    flow: bool = False
    # It ends in a block scalar whose value would change if a line were put after it.
    open_ended: bool = False
    # A list's items, or a mapping's keys and values in turn.
    children: list["Node"] = field(default_factory=list)
    # For an alias, the node that has the anchor.
    alias_target: "Node | None" = None
    # For an anchored node, where the last alias to it starts. Aliases always follow their anchor.
    last_alias_start: int | None = None

    @property
    def is_mapping(self) -> bool:
        return self.event_type is yaml.MappingStartEvent

    @property
    def is_list(self) -> bool:
        return self.event_type is yaml.SequenceStartEvent

    @property
    def is_block_collection(self) -> bool:
        return bool(self.children) and not self.flow

    @property
    def has_aliases(self) -> bool:
        return self.last_alias_start is not None

    @property
    def pairs(self) -> list[tuple["Node", "Node"]]:
        if not self.is_mapping:
            return []
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def merged(self) -> list["Node"]:
        """The mappings that its `<<` key names, in order of precedence."""
        value = self.get("<<")
        if value is None:
            return []
        return value.children if value.is_list else [value]

    def get(self, key: str) -> "Node | None":
        """The value that is written under this key. Of a repeated key, the last counts."""
        return {name.text: value for name, value in self.pairs}.get(key)

    def nodes_to(self, key: str | int) -> list["Node"]:
        """The aliased and merged nodes that lead to a child, and then the child. Empty if there is no such child."""
        if self.alias_target:
            rest = self.alias_target.nodes_to(key)
            return [self.alias_target, *rest] if rest else []
        if isinstance(key, int):
            return self.children[key : key + 1] if self.is_list else []
        own = self.get(key)
        if own:
            return [own]
        for mapping in self.merged:
            rest = mapping.nodes_to(key)
            if rest:
                return [mapping, *rest]
        return []


class DocumentTree(NamedTuple):
    root: Node
    # The text that the nodes' positions refer to, and where that starts in the file.
    text: str
    offset: int
    # The part of `text` that is this document.
    span: slice


def parse(text: str) -> Node:
    """The root of the first document."""
    return next(yaml_documents(text)).root


def yaml_documents(text: str) -> Iterator[DocumentTree]:
    # The loader skips a byte-order mark at the start of a line. A line feed in its place keeps all positions.
    masked = text.replace("\n\ufeff", "\n\n")
    events: Iterator[Any] = yaml.parse(masked, yaml.CBaseLoader)
    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            start: Any = event.start_mark
            root = _build(masked, next(events), events, {})
            end = next(events).end_mark
            yield DocumentTree(root, text, 0, slice(start.index - start.column, end.index))


def json_document(text: str, span: slice) -> DocumentTree:
    """One value of a JSON stream. What libyaml cannot read is masked by as many other characters."""
    value = text[span]
    masked = _NOT_IN_YAML.sub("?", value)
    masked = _ESCAPED_SURROGATE.sub(r"\\u0", masked)
    return DocumentTree(parse(masked), value, span.start, slice(0, None))


def _build(text: str, event: Any, events: Iterator[Any], anchors: dict[str, Node]) -> Node:
    start = event.start_mark.index
    event_end = event.end_mark.index
    end = start + len(text[start:event_end].rstrip(" \t\r\n"))
    node = Node(start, end, event.start_mark.column, type(event), anchor=event.anchor or "")
    if node.event_type is yaml.AliasEvent:
        node.alias_target = anchors.get(node.anchor)
        if node.alias_target:
            node.alias_target.last_alias_start = start
        return node
    if node.anchor:
        anchors[node.anchor] = node
    if node.event_type is yaml.ScalarEvent:
        node.text = event.value
        node.style = event.style or ""
        if node.style in ("|", ">"):
            lacks_line_end = not text[end:event_end].strip(" \t")
            node.open_ended = lacks_line_end or node.text[-2:].isspace()
        return node

    inner = next(events)
    while not isinstance(inner, yaml.CollectionEndEvent):
        node.children.append(_build(text, inner, events, anchors))
        inner = next(events)
    node.flow = bool(event.flow_style)
    if node.flow:
        if inner.end_mark:
            node.end = inner.end_mark.index
        return node
    node.end = node.children[-1].end
    node.open_ended = node.children[-1].open_ended
    node.column = event.end_mark.column
    # libyaml ends this event before the first dash, or after it if the list is not indented.
    if node.is_list and not text.startswith("-", event_end):
        node.column -= 1
    return node
