"""Read the YAML files that hold settings: our config, kubeconfig and kuberc."""

import json
from pathlib import Path
from typing import Any

import yaml

from kubectl_secure.errors import UsageError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as they were typed, so `1.10`, `no` and `0755` reach the caller as text."""


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}


def read_settings(path: Path, *, unique_keys: bool = False) -> dict[str, Any]:
    """The mapping in a YAML or JSON file. Every scalar is text or None, and an empty file is an empty mapping."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    try:
        _check_shape(data, unique_keys)
        documents = [document for document in yaml.load_all(data, _TextLoader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: {error.problem}") from error
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}") from error
    except (ValueError, LookupError, AttributeError) as error:  # PyYAML's, for `!!int x`, `!!bool x`, `!!timestamp x`.
        raise UsageError(f"{path} holds a value that does not fit its YAML tag") from error
    if len(documents) > 1:
        raise UsageError(f"{path} holds {len(documents)} YAML documents, and only one is allowed")
    if documents and not isinstance(documents[0], dict):
        raise UsageError(f"{path} must hold a mapping of keys to values")
    return documents[0] if documents else {}


def _check_shape(data: bytes, unique_keys: bool) -> None:
    """The loader recurses without a limit, and lets a repeated key replace the first in silence."""
    keys: list[set[str] | None] = []  # One entry for each open collection; None for a sequence.
    children: list[int] = []
    for event in yaml.parse(data, _TextLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            del keys[-1], children[-1]
        elif isinstance(event, yaml.NodeEvent) and keys:
            seen = keys[-1]
            if unique_keys and seen is not None and children[-1] % 2 == 0 and isinstance(event, yaml.ScalarEvent):
                if event.value in seen:
                    raise _fault(event, f"the key {event.value!r} is given twice")
                seen.add(event.value)
            children[-1] += 1
        if isinstance(event, yaml.CollectionStartEvent):
            keys.append(set() if isinstance(event, yaml.MappingStartEvent) else None)
            children.append(0)
            if len(keys) > MAX_DEPTH:
                raise _fault(event, f"nested more than {MAX_DEPTH} levels deep")


def _fault(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def decode(data: bytes) -> str:
    """Text as editors and PowerShell save it: UTF-8, 16 or 32, with or without a byte-order mark."""
    return data.decode(json.detect_encoding(data), errors="replace")
