"""Change parts of a YAML or JSON text, and leave every other character where it was.

A round trip through any YAML library restyles something: indents, quotes, long lines or line ends.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from kubectl_secure.yamltext.tree import Node
from kubectl_secure.yamltext.writer import block, inline

_LINE_END = re.compile(r"\r\n|\r|\n")
_TRAILING_INDENT = re.compile(r"(\r\n|\r|\n)[ \t]*\Z")


class Splice(NamedTuple):
    """`text` replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str

    def shifted(self, offset: int) -> "Splice":
        return Splice(self.start + offset, self.end + offset, self.text)


def in_text_order(splices: Iterable[Splice]) -> list[Splice]:
    """Insertions at one position keep the order in which they were made."""
    return sorted(splices, key=lambda splice: (splice.start, splice.end))


def apply_splices(text: str, splices: Iterable[Splice], span: slice = slice(0, None)) -> str:
    """That span of the text, with the splices made."""
    pieces = []
    position = span.start
    for splice in in_text_order(splices):
        pieces += [text[position : splice.start], splice.text]
        position = splice.end
    pieces.append(text[position : span.stop])
    return "".join(pieces)


class Splicer:
    """Collects changes to one document, in that document's style. Change a node's children before adding to it."""

    def __init__(self, text: str, root: Node, *, flow_as_json: bool = False) -> None:
        self.splices: list[Splice] = []
        self._text = text
        line_end = _LINE_END.search(text, root.start) or _LINE_END.search(text)
        self._newline = line_end[0] if line_end else "\n"
        self._mapping_indent = next((indent for node, indent in _nested_blocks(root) if node.is_mapping), 2)
        self._list_indent = next((indent for node, indent in _nested_blocks(root) if node.is_list), 0)
        root_is_json = root.flow and all(key.style == '"' for key, _ in root.pairs)
        self._flow_as_json = flow_as_json or root_is_json
        if root.flow:
            self._json_indent = self._break_before_children(root).lstrip("\r\n")[root.column :]
        else:
            self._json_indent = " " * self._mapping_indent

    def result(self) -> str:
        return apply_splices(self._text, self.splices)

    def add(self, parent: Node, more: dict[str, Any] | list[Any]) -> None:
        """Add pairs to a mapping, or items to a list."""
        if parent.flow:
            self._add_in_flow(parent, more)
        elif parent.open_ended and parent.is_mapping:
            # No line can follow the last value, so the new pairs go before the last key.
            last_key = parent.children[-2]
            line_break = self._line_break(parent.column)
            self._insert(last_key.start, "".join(line + line_break for line in self._block_lines(more)))
        else:
            self._insert_lines(parent.end, parent.column, self._block_lines(more))

    def replace(self, parent: Node, index: int, value: object, *, merging: bool = False) -> None:
        """Replace the child at that index. With `merging` it is an alias, which stays as a `<<` beside the new keys."""
        old = parent.children[index]
        if parent.flow or not _has_children(value) or (old.flow and old.children):
            self._replace_inline(parent, index, value, merging)
        else:
            self._replace_with_block(parent, index, value, merging)

    def remove(self, mapping: Node, keys: Collection[str]) -> None:
        """At least one pair must stay."""
        pairs = mapping.pairs
        first_kept = next(index for index, (key, _) in enumerate(pairs) if key.text not in keys)
        first_key = mapping.children[0]
        # After a bracket or a dash, the first key has no line of its own, so the first kept key moves up to its place.
        text_before_key = self._text[first_key.start - first_key.column : first_key.start]
        shares_line = mapping.flow or bool(text_before_key.strip())
        if shares_line and first_kept > 0:
            kept_key, _ = pairs[first_kept]
            self._splice(first_key.start, kept_key.start, "")
        for index in range(first_kept if shares_line else 0, len(pairs)):
            key, value = pairs[index]
            if key.text not in keys:
                continue
            if mapping.flow:
                _, previous_value = pairs[index - 1]
                self._splice(previous_value.end, value.end, "")
            else:
                self._splice(self._end_of_previous_line(key), self._end_of_line(value.end), "")

    def put(self, mapping: Node, key: str, value: object, *, replacing: Collection[str] = ()) -> None:
        """Set a key, and remove the keys in `replacing`. The pair takes the place of an old one, or else comes last."""
        old_pairs = [(name, old) for name, old in mapping.pairs if name.text == key or name.text in replacing]
        if not old_pairs:
            self.add(mapping, {key: value})
            return
        if mapping.flow:
            old_key, old_value = old_pairs[-1]
            self._splice(old_key.start, old_value.end, self._flow_pair(mapping, key, value))
        else:
            old_key, old_value = old_pairs[0]
            lines = self._line_break(mapping.column).join(self._block_lines({key: value}))
            self._splice(old_key.start, self._end_of_line(old_value.end), lines)
        self.remove(mapping, {name.text for name, _ in old_pairs} - {old_key.text})

    def append(self, mapping: Node, key: str, item: object) -> None:
        """Add an item to the list under `key`, which may be absent or null."""
        items = mapping.get(key)
        if items and items.children:
            self.add(items, [item])
        else:
            self.put(mapping, key, [item])

    def _add_in_flow(self, parent: Node, more: dict[str, Any] | list[Any]) -> None:
        if isinstance(more, dict):
            entries = [self._flow_pair(parent, key, value) for key, value in more.items()]
        else:
            entries = [self._flow_value(parent, item) for item in more]
        separator = "," + (self._break_before_children(parent) or " ")
        if parent.children:
            self._insert(parent.children[-1].end, separator + separator.join(entries))
        else:
            self._insert(parent.end - 1, separator.join(entries))

    def _replace_inline(self, parent: Node, index: int, value: object, merging: bool) -> None:
        old = parent.children[index]
        if merging:
            text = f"{{<<: *{old.anchor}, " + inline(value).removeprefix("{")
        elif isinstance(value, str) and old.style in ("'", '"') and value.isprintable():
            text = _quoted(value, old.style)
        elif parent.flow or _has_children(value):
            text = self._flow_value(parent, value)
        else:
            text = self._block_lines(value)[0]
        text = f"{_anchor_definition(old)} {text}".lstrip()
        is_empty = old.start == old.end
        if parent.is_mapping and (is_empty or old.is_block_collection):
            key = parent.children[index - 1]
            self._splice(key.end, old.end, f": {text}")
        else:
            self._splice(old.start, old.end, text)

    def _replace_with_block(self, parent: Node, index: int, value: object, merging: bool) -> None:
        old = parent.children[index]
        anchor = _anchor_definition(old)
        lines = self._block_lines(value)
        if merging:
            lines.insert(0, f"<<: *{old.anchor}")
        if parent.is_list:
            if anchor:
                lines.insert(0, anchor)
            self._splice(old.start, old.end, self._line_break(old.column).join(lines))
        else:
            key = parent.children[index - 1]
            indent = self._mapping_indent if isinstance(value, dict) else self._list_indent
            self._splice(key.end, old.end, f": {anchor}".rstrip())
            self._insert_lines(old.end, parent.column + indent, lines)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.splices.append(Splice(start, end, text))

    def _insert(self, position: int, text: str) -> None:
        self._splice(position, position, text)

    def _insert_lines(self, position: int, column: int, lines: list[str]) -> None:
        """Below the line that holds `position`, so that a comment on that line stays with it."""
        line_break = self._line_break(column)
        self._insert(self._end_of_line(position), "".join(line_break + line for line in lines))

    def _block_lines(self, value: object) -> list[str]:
        return block(value, self._mapping_indent, self._list_indent)

    def _flow_pair(self, parent: Node, key: str, value: object) -> str:
        return f"{self._flow_value(parent, key)}: {self._flow_value(parent, value)}"

    def _flow_value(self, parent: Node, value: object) -> str:
        """Among JSON it is written as JSON, and takes one line if its siblings share one."""
        siblings_are_json = parent.flow and parent.children and parent.children[0].style == '"'
        if not (self._flow_as_json or siblings_are_json):
            return inline(value)
        line_break = self._break_before_children(parent)
        indent = self._json_indent if line_break else None
        return json.dumps(value, ensure_ascii=False, indent=indent).replace("\n", line_break)

    def _break_before_children(self, parent: Node) -> str:
        """The line end and indent before the first child. Empty if that child does not start a line."""
        if not parent.children:
            return ""
        match = _TRAILING_INDENT.search(self._text[parent.start : parent.children[0].start])
        return match[0] if match else ""

    def _line_break(self, column: int) -> str:
        return self._newline + " " * column

    def _end_of_line(self, position: int) -> int:
        match = _LINE_END.search(self._text, position)
        return match.start() if match else len(self._text)

    def _end_of_previous_line(self, node: Node) -> int:
        line_start = node.start - node.column
        return line_start - (2 if self._text.endswith("\r\n", 0, line_start) else 1)


def _has_children(value: object) -> bool:
    return isinstance(value, dict | list) and bool(value)


def _anchor_definition(node: Node) -> str:
    """`&name` if the node has an anchor, which its replacement must keep."""
    return f"&{node.anchor}" if node.anchor and not node.alias_target else ""


def _quoted(text: str, quote: str) -> str:
    if quote == '"':
        return json.dumps(text)
    return "'" + text.replace("'", "''") + "'"


def _nested_blocks(parent: Node) -> Iterator[tuple[Node, int]]:
    """Each block that is a key's value, and how far it is indented from that key."""
    for child in parent.children:
        if child.is_block_collection:
            if parent.is_mapping:
                yield child, child.column - parent.column
            yield from _nested_blocks(child)
