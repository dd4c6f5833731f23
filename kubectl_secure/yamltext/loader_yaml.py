"""Read YAML from the events of libyaml. As in kubectl, it is cut at each `---`: a bad document spoils no other."""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from kubectl_secure.yamltext.loader_scalars import TAG, resolve, resolve_tagged, whole
from kubectl_secure.yamltext.loader_tree import MAX_DEPTH, MERGE, Document, Fault, too_deep

MAX_ALIASED = 500_000
_CHARACTERS_PER_VALUE = 64
_SEPARATOR = re.compile(r"^(?:%(?:YAML|TAG) .*\n){0,8}---(?=[ \t\r\n]|\Z)", re.MULTILINE)
# What `cat` leaves when it joins files that Windows saved.
_INNER_BOM = re.compile("^\ufeff", re.MULTILINE)


class YamlReader:
    def __init__(self) -> None:
        self._count = 0
        self._aliased = 0

    def read(self, text: str) -> Iterator[Document | Fault]:
        line = 1
        for piece in _pieces(_INNER_BOM.sub("", text) if "\ufeff" in text else text):
            before, data = self._count, piece.encode(errors="surrogatepass")
            try:
                yield from self._documents(data, line)
            except Fault as fault:
                yield Fault(fault.line, fault.problem)  # Without the traceback, which holds all that was built.
            except yaml.MarkedYAMLError as error:
                yield _syntax_fault(error, line, piece)
            except yaml.reader.ReaderError as error:
                self._count = max(self._count, before + 1)
                yield Fault(line + data.count(b"\n", 0, error.position), str(error.reason))
            if self._aliased > MAX_ALIASED:
                return
            line += piece.count("\n")

    def _documents(self, data: bytes, first_line: int) -> Iterator[Document]:
        next_event: Any = yaml.CBaseLoader(data).get_event
        while event := next_event():
            if type(event) is yaml.DocumentStartEvent:
                self._count += 1
                yield self._document(next_event, first_line)

    def _document(self, next_event: Any, first_line: int) -> Document:
        document = Document(self._count - 1)
        anchors: dict[str, tuple[Any, int]] = {}
        open_anchors: list[str | None] = []
        while (kind := type(event := next_event())) is not yaml.DocumentEndEvent:
            line = event.start_mark.line + first_line
            if kind is yaml.ScalarEvent:
                value = event.value
                if event.tag:
                    value = _tagged(value, event.tag, line)
                elif not event.style:
                    value = resolve(value)
                if event.anchor:
                    anchors[event.anchor] = value, 0
                if type(value) is float:
                    value = _number(value, document, line)
                elif value == "<<" and (event.implicit[0] or event.tag == TAG + "merge") and document.wants_key:
                    value = MERGE
                document.add(value, line)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                document.begin(dict if kind is yaml.MappingStartEvent else list, line)
                open_anchors.append(event.anchor)
                anchors.pop(event.anchor, None)
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    fault = "is inside its own anchor" if event.anchor in open_anchors else "has no anchor before it"
                    raise Fault(line, f"the alias *{event.anchor} {fault}")
                value, start = anchors[event.anchor]
                value = _number(value, document, line) if type(value) is float else value
                document.add(self._copy(value, document.depth, line), line, start)
            else:
                node, start = document.node, document.end()
                if anchor := open_anchors.pop():
                    anchors.setdefault(anchor, (node, start))
        return document

    def _copy(self, value: Any, depth: int, line: int) -> Any:
        """Were it shared, an edit to one container would reach another."""
        self._aliased += 1 + (len(value) // _CHARACTERS_PER_VALUE if type(value) is str else 0)
        if self._aliased > MAX_ALIASED:
            raise Fault(line, f"aliases expand to more than {MAX_ALIASED:,} values")
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_DEPTH:
            raise too_deep(line)
        if isinstance(value, list):
            return [self._copy(item, depth + 1, line) for item in value]
        self._aliased += sum(map(len, value)) // _CHARACTERS_PER_VALUE
        return {key: self._copy(item, depth + 1, line) for key, item in value.items()}


def _pieces(text: str) -> Iterator[str]:
    start = 0
    for match in _SEPARATOR.finditer(text):
        yield text[start : match.start()]
        start = match.start()
    yield text[start:]


def _tagged(text: str, tag: str, line: int) -> Any:
    try:
        return resolve_tagged(text, tag)
    except ValueError:
        raise Fault(line, f"the value does not fit its tag, {tag.replace(TAG, '!!')}") from None


def _number(value: float, document: Document, line: int) -> int | float:
    if document.wants_key:
        return value
    if not math.isfinite(value):
        document.flaw = document.flaw or Fault(line, "infinity and NaN cannot be sent to Kubernetes; quote the value")
    return whole(value)


def _syntax_fault(error: yaml.MarkedYAMLError, first_line: int, piece: str) -> Fault:
    # libyaml puts the end of the text on a line of its own, which here may be the next document's.
    last = piece.rstrip().count("\n")
    line = min(error.problem_mark.line if error.problem_mark else 0, last)
    problem = str(error.problem)
    if "nesting depth" in problem:  # A recent libyaml looks ahead, and meets its own higher limit first.
        return too_deep(line + first_line)
    if error.context_mark and error.context_mark.line < line:
        problem += f", {error.context} from line {error.context_mark.line + first_line}"
    if re.match(r" *\t", piece.split("\n", line + 1)[line]):
        problem += "; indent with spaces, not tabs"
    return Fault(line + first_line, problem)
