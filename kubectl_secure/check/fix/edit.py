"""Make workloads' edits in the text that they were read from. What does not read back as meant is not made."""

import contextlib
import copy
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import yaml

from kubectl_secure.check.fix.edit_document import Rewriter, same, shared_anchor
from kubectl_secure.errors import InputError
from kubectl_secure.manifests.objects import Found
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Workload, apply_edits
from kubectl_secure.yamltext import tree
from kubectl_secure.yamltext.loader import load_documents
from kubectl_secure.yamltext.splice import Splice, Splicer, spliced

_MISREAD = "the edited text would not read back as meant"
_JSON_SPACE = re.compile(r"[ \t\r\n]*")


@dataclass
class Change:
    """If `edit_text` cannot make one of the edits, it moves them all from `edits` to `left`, under the reason."""

    workload: Workload
    edits: list[Edit]
    left: dict[str, list[Edit]] = field(default_factory=dict)

    @property
    def origin(self) -> Found:
        return cast(Found, self.workload.origin)

    def leave(self, reason: str = _MISREAD) -> None:
        if self.edits:
            self.left[reason] = self.edits
            self.edits = []


def edited_objects(changes: Iterable[Change]) -> dict[Found, Object]:
    """Each object that has edits, with them made. A custom resource may hold several workloads."""
    edited: dict[Found, Object] = {}
    for change in changes:
        if change.edits:
            manifest = edited.get(change.origin, change.workload.manifest)
            edited[change.origin] = replace(change.workload, manifest=manifest).edited(change.edits).manifest
    return edited


def edit_text(text: str, changes: Iterable[Change]) -> list[Splice]:
    """In the order of the text. Each document is parsed and verified alone, so that time grows linearly."""
    pending = defaultdict(list)
    for change in changes:
        if change.edits:
            pending[change.origin.document].append(change)
    splices: list[Splice] = []
    with contextlib.suppress(yaml.YAMLError):
        for index, (offset, piece, root, part) in enumerate(_documents(text) if pending else ()):
            if index in pending:
                made = _edit_document(piece, root, part, pending.pop(index))
                splices += [Splice(offset + start, offset + end, new) for start, end, new in made]
    for unreached in pending.values():
        for change in unreached:
            change.leave("its place in the text cannot be found")
    return sorted(splices, key=lambda splice: splice[:2])


def _documents(text: str) -> Iterator[tuple[int, str, tree.Node, slice]]:
    """What the loader reads and libyaml does not is covered by as many other characters, so that places stay true."""
    if values := _json_values(text):
        for part in values:
            covered = re.sub(r"\\u[dD]|[\x7f-\x9f\u2028\u2029]", lambda m: "\\u0" if m[0][1:] else "?", text[part])
            yield part.start, text[part], tree.parse(covered), slice(0, None)
    else:
        for root, part in tree.documents(text.replace("\n\ufeff", "\n\n")):
            yield 0, text, root, part


def _json_values(text: str) -> list[slice]:
    parts, end, decoder = [], 0, json.JSONDecoder(object_pairs_hook=len)
    while (space := _JSON_SPACE.match(text, end)) and (start := space.end()) < len(text):
        try:
            end = decoder.raw_decode(text, start)[1]
        except ValueError:
            return []
        parts.append(slice(start, end))
    return parts


def _edit_document(text: str, root: tree.Node, part: slice, changes: list[Change]) -> list[Splice]:
    for change in changes:
        for edit in change.edits:
            if anchor := shared_anchor(root, change.origin.prefix, (*change.workload.template_path, *edit.path)):
                change.leave(f"the anchor &{anchor} is shared with something outside this workload")
    # The second attempt is without the items of a List that spoiled the first.
    for _ in range(2):
        changes = [change for change in changes if change.edits]
        if not changes or (expected := _load(text[part])) is None:
            break
        splicer = Splicer(text, root)
        by_object = defaultdict(list)
        for change in changes:
            by_object[change.origin.prefix].append(change)
        for prefix, own in by_object.items():
            node, data = root, dig(expected, *prefix)
            for key in prefix:
                node = node.route(key)[-1]
            old = copy.deepcopy(data)
            for change in own:
                apply_edits(dig(data, *change.workload.template_path), change.edits)
            Rewriter(splicer).rewrite(node, old, data)
        actual = _load(spliced(text, splicer.splices, part))
        if same(actual, expected):
            return splicer.splices
        for change in changes:
            if not same(dig(actual, *change.origin.prefix), dig(expected, *change.origin.prefix)):
                change.leave()
    for change in changes:
        change.leave()
    return []


def _load(document: str) -> Any:
    try:
        documents = load_documents(document)
    except InputError:
        return None
    return documents[0] if len(documents) == 1 else None
