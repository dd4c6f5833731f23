"""Turn the text of a manifest, in YAML or JSON, into the data that kubectl would send."""

import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

import yaml

from kubectl_secure.errors import InputError
from kubectl_secure.yamltext.document import MAX_DEPTH, MERGE_KEY, Document, DocumentBuilder, LineError, too_deep
from kubectl_secure.yamltext.scalars import TAG_PREFIX, int_if_whole, resolve, resolve_tagged

MAX_ERRORS = 100
MAX_ALIASED_VALUES = 500_000
# Toward that limit, a long string counts as one value for each so many characters.
_CHARACTERS_PER_VALUE = 64

_YAML_SEPARATOR = re.compile(r"^(?:%(?:YAML|TAG) .*\n){0,8}---(?=[ \t\r\n]|\Z)", re.MULTILINE)
# What `cat` leaves when it joins files that Windows saved.
_INNER_BOM = re.compile("^\ufeff", re.MULTILINE)

# A string, a line feed with its indent, a bracket, or a number or keyword.
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\n[ \t]*|[][{}]|[^][{}\s,:]+')
_JSON_VALUE_START = re.compile(r"[^ \t\r\n]")
_JSON_KEYWORDS = {"true": True, "false": False, "null": None}
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# Only says where a valid value ends, and keeps none of it.
_JSON_VALIDATOR = json.JSONDecoder(object_pairs_hook=len, parse_int=len)


def parse(text: str) -> tuple[list[Document], list[LineError]]:
    """The documents that can be read, empty ones too, and what is wrong with the others."""
    if not re.match(r"\s*[{\[]", text):
        return _parse_yaml(text)
    json_documents, json_error = _parse_json(text)
    if json_error is None:
        return json_documents, []
    # YAML may open with a brace too. If both readings fail, the one that got further is the one that was meant.
    yaml_documents, yaml_errors = _parse_yaml(text)
    if yaml_errors and yaml_errors[0].line <= json_error.line and len(yaml_documents) <= len(json_documents):
        return json_documents, [json_error]
    return yaml_documents, yaml_errors


def load_documents(text: str) -> list[Any]:
    """The data of each document, with None for an empty one. Raises InputError if any cannot be read."""
    documents, errors = parse(text)
    if errors:
        raise InputError(f"line {errors[0].line}: {errors[0].problem}")
    return [document.data for document in documents]


def json_spans(text: str) -> list[slice]:
    """Where each value of a stream of JSON values is. Empty if the text is anything else."""
    try:
        return list(_iterate_json_spans(text))
    except (json.JSONDecodeError, LineError):
        return []


def _parse_yaml(text: str) -> tuple[list[Document], list[LineError]]:
    documents: list[Document] = []
    errors: list[LineError] = []
    for item in _YamlReader().read(text):
        if isinstance(item, Document):
            documents.append(item)
        elif len(errors) < MAX_ERRORS:
            errors.append(item)
        else:
            problem = f"more than {MAX_ERRORS} documents do not parse, so the rest was not read"
            errors.append(LineError(item.line, problem))
            break
    return documents, errors


class _YamlReader:
    """Reads libyaml's events. As in kubectl, the text is first cut at each `---`, so one error loses one document."""

    def __init__(self) -> None:
        self._documents_started = 0
        self._aliased_values = 0

    def read(self, text: str) -> Iterator[Document | LineError]:
        if "\ufeff" in text:
            text = _INNER_BOM.sub("", text)
        line = 1
        for piece in _split_at_separators(text):
            started_before = self._documents_started
            data = piece.encode(errors="surrogatepass")
            try:
                yield from self._documents(data, line)
            except LineError as error:
                # A copy, since the traceback holds all that was built.
                yield LineError(error.line, error.problem)
            except yaml.MarkedYAMLError as error:
                yield _syntax_error(error, line, piece)
            except yaml.reader.ReaderError as error:
                # libyaml may refuse a character before it reports the start of the document.
                self._documents_started = max(self._documents_started, started_before + 1)
                yield LineError(line + data.count(b"\n", 0, error.position), str(error.reason))
            if self._aliased_values > MAX_ALIASED_VALUES:
                return
            line += piece.count("\n")

    def _documents(self, data: bytes, first_line: int) -> Iterator[Document]:
        next_event: Any = yaml.CBaseLoader(data).get_event
        while event := next_event():
            if type(event) is yaml.DocumentStartEvent:
                self._documents_started += 1
                yield self._document(next_event, first_line)

    def _document(self, next_event: Any, first_line: int) -> Document:
        """Most of the time of a load is spent in this loop, so it calls as little as it can."""
        builder = DocumentBuilder()
        # Each anchor's value, and the index at which the places of its children start.
        anchors: dict[str, tuple[Any, int]] = {}
        open_anchors: list[str | None] = []
        while True:
            event = next_event()
            kind = type(event)
            line = event.start_mark.line + first_line
            if kind is yaml.ScalarEvent:
                value = event.value
                if event.tag:
                    value = _tagged_value(value, event.tag, line)
                elif not event.style:
                    value = resolve(value)
                if event.anchor:
                    anchors[event.anchor] = value, 0
                if type(value) is float:
                    value = _yaml_float(value, builder, line)
                elif value == "<<" and builder.expects_key and _may_be_merge_key(event):
                    value = MERGE_KEY
                builder.add(value, line)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                builder.begin(dict if kind is yaml.MappingStartEvent else list, line)
                open_anchors.append(event.anchor)
                anchors.pop(event.anchor, None)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                closed = builder.end()
                anchor = open_anchors.pop()
                if anchor:
                    anchors.setdefault(anchor, closed)
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    problem = "is inside its own anchor" if event.anchor in open_anchors else "has no anchor before it"
                    raise LineError(line, f"the alias *{event.anchor} {problem}")
                value, first_child = anchors[event.anchor]
                if type(value) is float:
                    value = _yaml_float(value, builder, line)
                builder.add(self._copy_for_alias(value, builder.depth, line), line, first_child)
            else:
                return builder.finish(self._documents_started - 1)

    def _copy_for_alias(self, value: Any, depth: int, line: int) -> Any:
        """If the value were shared, an edit to one container would change another."""
        self._aliased_values += 1
        if type(value) is str:
            self._aliased_values += len(value) // _CHARACTERS_PER_VALUE
        if self._aliased_values > MAX_ALIASED_VALUES:
            raise LineError(line, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_DEPTH:
            raise too_deep(line)
        if isinstance(value, list):
            return [self._copy_for_alias(item, depth + 1, line) for item in value]
        self._aliased_values += sum(map(len, value)) // _CHARACTERS_PER_VALUE
        return {key: self._copy_for_alias(item, depth + 1, line) for key, item in value.items()}


def _split_at_separators(text: str) -> Iterator[str]:
    start = 0
    for match in _YAML_SEPARATOR.finditer(text):
        yield text[start : match.start()]
        start = match.start()
    yield text[start:]


def _may_be_merge_key(event: Any) -> bool:
    """A quoted `<<` is an ordinary key."""
    is_plain = event.implicit[0]
    return bool(is_plain or event.tag == TAG_PREFIX + "merge")


def _tagged_value(text: str, tag: str, line: int) -> Any:
    try:
        return resolve_tagged(text, tag)
    except ValueError:
        raise LineError(line, f"the value does not fit its tag, {tag.replace(TAG_PREFIX, '!!')}") from None


def _yaml_float(value: float, builder: DocumentBuilder, line: int) -> int | float:
    if builder.expects_key:
        return value
    if not math.isfinite(value):
        builder.note_json_error(line, "infinity and NaN cannot be sent to Kubernetes; quote the value")
    return int_if_whole(value)


def _syntax_error(error: yaml.MarkedYAMLError, first_line: int, piece: str) -> LineError:
    # libyaml puts the end of the text on a line of its own, which here may be the next document's.
    last_line = piece.rstrip().count("\n")
    line = min(error.problem_mark.line if error.problem_mark else 0, last_line)
    problem = str(error.problem)
    if "nesting depth" in problem:  # A recent libyaml looks ahead, and meets its own higher limit first.
        return too_deep(line + first_line)
    if error.context_mark and error.context_mark.line < line:
        problem += f", {error.context} from line {error.context_mark.line + first_line}"
    if re.match(r" *\t", piece.split("\n", line + 1)[line]):
        problem += "; indent with spaces, not tabs"
    return LineError(line + first_line, problem)


def _parse_json(text: str) -> tuple[list[Document], LineError | None]:
    """Nothing after an error is read, since JSON has no separator to resume at."""
    documents: list[Document] = []
    line = 1
    counted_to = 0
    try:
        for span in _iterate_json_spans(text):
            line += text.count("\n", counted_to, span.start)
            counted_to = span.start
            documents.append(_json_document(text, span, line, len(documents)))
    except json.JSONDecodeError as error:
        return documents, LineError(error.lineno, f"not valid JSON: {error.msg.removesuffix(' at')}")
    except LineError as error:
        return documents, error
    return documents, None


def _iterate_json_spans(text: str) -> Iterator[slice]:
    """Raises JSONDecodeError or LineError at the first value that is not valid."""
    end = 0
    while match := _JSON_VALUE_START.search(text, end):
        start = match.start()
        try:
            _, end = _JSON_VALIDATOR.raw_decode(text, start)
        except RecursionError:
            raise too_deep(text.count("\n", 0, start) + 1) from None
        yield slice(start, end)


def _json_document(text: str, span: slice, line: int, index: int) -> Document:
    """Read a value that `json` has validated.

    Neither library can do this step. `json` gives no lines. libyaml refuses valid JSON: escaped surrogate pairs, DEL,
    keys of over 1024 characters, and a line break before a colon.
    """
    builder = DocumentBuilder()
    for match in _JSON_TOKEN.finditer(text, span.start, span.stop):
        token = match[0]
        first = token[0]
        if first == "\n":
            line += 1
        elif first == '"':
            if "\\" in token:
                builder.add(_LONE_SURROGATE.sub("\ufffd", json.loads(token)), line)
            else:
                builder.add(sys.intern(token[1:-1]), line)
        elif first in "{[":
            builder.begin(dict if first == "{" else list, line)
        elif first in "]}":
            builder.end()
        elif token in _JSON_KEYWORDS:
            builder.add(_JSON_KEYWORDS[token], line)
        else:
            builder.add(_json_number(token, builder, line), line)
    return builder.finish(index)


def _json_number(token: str, builder: DocumentBuilder, line: int) -> int | float:
    number = float(token)
    if not math.isfinite(number):
        builder.note_json_error(line, "infinity and NaN cannot be sent to Kubernetes")
    if abs(number) <= 2**63 and token.lstrip("-").isdecimal():
        return int(token)  # A float would lose the last digits.
    return int_if_whole(number)
