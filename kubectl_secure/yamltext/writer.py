"""Write values as YAML that kubectl reads back unchanged."""

import functools
from collections.abc import Iterable
from typing import Any

import yaml

# A line width at which no string is folded.
_UNFOLDED = 2**30


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    # kubectl reads more words as booleans and numbers than PyYAML does: `y`, `n`, `1e3`, `0o7`, `+_1`.
    if text.lower() in ("y", "n") or text.lstrip("+-._")[:1].isdecimal():
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump_documents(objects: Iterable[object]) -> str:
    """Whole documents, as `kubectl -o yaml` prints them."""
    return yaml.dump_all(objects, Dumper=_Dumper, width=_UNFOLDED)


def inline(value: object) -> str:
    """On one line, in flow style."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return _scalar(value, flow=True)


def block(value: object, mapping_indent: int = 2, list_indent: int = 0) -> list[str]:
    """As lines, by default in the style that kubectl writes. The indents are those of a value under its key."""
    lines = []
    if isinstance(value, dict) and value:
        for key, item in value.items():
            item_lines = block(item, mapping_indent, list_indent)
            if item and isinstance(item, dict | list):
                indent = " " * (mapping_indent if isinstance(item, dict) else list_indent)
                lines.append(f"{inline(key)}:")
                lines += [indent + line for line in item_lines]
            else:
                lines.append(f"{inline(key)}: {item_lines[0]}")
    elif isinstance(value, list) and value:
        for item in value:
            item_lines = block(item, mapping_indent, list_indent)
            lines.append(f"- {item_lines[0]}")
            lines += [f"  {line}" for line in item_lines[1:]]
    elif isinstance(value, str):
        # Outside brackets, a string needs no quotes for its commas and colons.
        lines.append(_scalar(value, flow=False))
    else:
        lines.append(inline(value))
    return lines


@functools.lru_cache(maxsize=1024, typed=True)
def _scalar(value: Any, *, flow: bool) -> str:
    dump = functools.partial(yaml.dump, width=_UNFOLDED, allow_unicode=True)
    if isinstance(value, str) and not value.isprintable():
        return str(dump(value, Dumper=yaml.CSafeDumper, default_style='"')).rstrip("\n")
    # As a list's only item, since a bare scalar gets a document's end marker.
    listed = str(dump([value], Dumper=_Dumper, default_flow_style=flow)).rstrip("\n")
    return listed[1:-1] if flow else listed.removeprefix("- ")
