"""Read the YAML files that hold settings: our config, kubeconfig and kuberc.

PyYAML does the reading, because these files need no table of lines and follow other rules than loader.py's. Scalars
stay as they were typed, a mapping's own keys win over merged ones, and an unknown tag is an error.
"""

from pathlib import Path
from typing import Any

import yaml

from kubectl_secure.errors import UsageError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as they were typed, so `1.10`, `no` and `0755` reach the caller as text."""


_TextLoader.yaml_implicit_resolvers = {}
for _first_character, _resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items():
    _TextLoader.yaml_implicit_resolvers[_first_character] = [
        (tag, pattern) for tag, pattern in _resolvers if tag.endswith((":null", ":merge"))
    ]


def read_settings(path: Path, *, unique_keys: bool = False) -> dict[str, Any]:
    """The mapping in a YAML or JSON file. Every scalar is text or None, and an empty file is an empty mapping."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    return parse_settings(data, path, unique_keys=unique_keys)


def parse_settings(data: bytes, path: Path, *, unique_keys: bool = False) -> dict[str, Any]:
    """As `read_settings`, for content that is already in memory. `path` is only for messages."""
    try:
        _check_depth_and_keys(data, unique_keys)
        documents = [document for document in _load_all(data, path) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: {error.problem}") from error
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}") from error
    if not documents:
        return {}
    if len(documents) > 1:
        raise UsageError(f"{path} holds {len(documents)} YAML documents, and only one is allowed")
    if not isinstance(documents[0], dict):
        raise UsageError(f"{path} must hold a mapping of keys to values")
    return documents[0]


def _load_all(data: bytes, path: Path) -> list[Any]:
    try:
        return list(yaml.load_all(data, _TextLoader))
    except (ValueError, LookupError, AttributeError) as error:
        # PyYAML raises these for `!!int x`, `!!bool x` and `!!timestamp x`. None of our code runs in that call.
        raise UsageError(f"{path} holds a value that does not fit its YAML tag") from error


class _OpenCollection:
    """A mapping or list whose end has not been read yet."""

    def __init__(self, *, is_mapping: bool) -> None:
        self.is_mapping = is_mapping
        self.keys: set[str] = set()
        self.children = 0

    @property
    def expects_key(self) -> bool:
        return self.is_mapping and self.children % 2 == 0


def _check_depth_and_keys(data: bytes, unique_keys: bool) -> None:
    """PyYAML recurses without a limit, and lets a repeated key replace the first with no error."""
    parents: list[_OpenCollection] = []
    for event in yaml.parse(data, _TextLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            parents.pop()
        elif unique_keys and parents and isinstance(event, yaml.NodeEvent):
            parent = parents[-1]
            if parent.expects_key and isinstance(event, yaml.ScalarEvent):
                if event.value in parent.keys:
                    raise _error_at(event, f"the key {event.value!r} is given twice")
                parent.keys.add(event.value)
            parent.children += 1
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append(_OpenCollection(is_mapping=isinstance(event, yaml.MappingStartEvent)))
            if len(parents) > MAX_DEPTH:
                raise _error_at(event, f"nested more than {MAX_DEPTH} levels deep")


def _error_at(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
