"""Turn the text of a manifest into the data that kubectl would send."""

import re
from typing import Any

from kubectl_secure.errors import InputError
from kubectl_secure.yamltext.loader_json import read_json
from kubectl_secure.yamltext.loader_tree import Document, Fault
from kubectl_secure.yamltext.loader_yaml import YamlReader

MAX_FAULTS = 100


def parse(text: str) -> tuple[list[Document], list[Fault]]:
    """The documents that can be read, empty ones too, and what is wrong with the others."""
    if not re.match(r"\s*[{\[]", text):
        return _parse_yaml(text)
    read = list(read_json(text))
    documents = [item for item in read if isinstance(item, Document)]
    if not isinstance(fault := read[-1], Fault):
        return documents, []
    # YAML may open with a brace too. If both readings fail, the one that got further is the one that was meant.
    as_yaml = _parse_yaml(text)
    if as_yaml[1] and as_yaml[1][0].line <= fault.line and len(as_yaml[0]) <= len(documents):
        return documents, [fault]
    return as_yaml


def _parse_yaml(text: str) -> tuple[list[Document], list[Fault]]:
    documents, faults = [], list[Fault]()
    for item in YamlReader().read(text):
        if isinstance(item, Document):
            documents.append(item)
        elif len(faults) < MAX_FAULTS:
            faults.append(item)
        else:
            faults.append(Fault(item.line, f"more than {MAX_FAULTS} documents do not parse, so the rest was not read"))
            break
    return documents, faults


def load_documents(text: str) -> list[Any]:
    """One entry for each document, and None for an empty one, so that `Found.document` is an index into it."""
    documents, faults = parse(text)
    if faults:
        raise InputError(f"line {faults[0].line}: {faults[0].problem}")
    return [document.data for document in documents]
