"""Make workloads' edits in the text that they were read from. An edit that does not read back as meant is dropped."""

import contextlib
import copy
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import yaml

from kubectl_secure.errors import InputError, Unavailable
from kubectl_secure.manifests.files import ManifestFile, parse_into
from kubectl_secure.manifests.objects import ManifestObject
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Workload, apply_edits
from kubectl_secure.terminal.console import console
from kubectl_secure.yamltext.atomic_write import replace_file
from kubectl_secure.yamltext.diff import unified_diff
from kubectl_secure.yamltext.loader import json_spans, load_documents
from kubectl_secure.yamltext.rewrite import rewrite_mapping, same_data, shared_anchor
from kubectl_secure.yamltext.splice import Splice, Splicer, apply_splices, in_text_order
from kubectl_secure.yamltext.tree import DocumentTree, json_document, yaml_documents


@dataclass
class Change:
    """The edits that one workload needs. Either all of them are made, or none."""

    workload: Workload
    edits: list[Edit]
    # The edits that could not be made, under the reason.
    left: dict[str, list[Edit]] = field(default_factory=dict)

    @property
    def origin(self) -> ManifestObject:
        return cast(ManifestObject, self.workload.origin)

    def abandon(self, reason: str = "the edited text would not read back as meant") -> None:
        """Move the edits to `left`."""
        if self.edits:
            self.left[reason] = self.edits
            self.edits = []


def edited_objects(changes: Iterable[Change]) -> dict[ManifestObject, Object]:
    """Each object that has edits, with them made. A custom resource may hold several workloads."""
    edited: dict[ManifestObject, Object] = {}
    for change in changes:
        if change.edits:
            manifest = edited.get(change.origin, change.workload.manifest)
            workload = replace(change.workload, manifest=manifest)
            edited[change.origin] = workload.edited(change.edits).manifest
    return edited


def splices_for(text: str, changes: Iterable[Change]) -> list[Splice]:
    """In the order of the text. Each document is parsed and verified alone, so that time grows linearly."""
    by_document: dict[int, list[Change]] = defaultdict(list)
    for change in changes:
        if change.edits:
            by_document[change.origin.document].append(change)
    if not by_document:
        return []
    splices: list[Splice] = []
    with contextlib.suppress(yaml.YAMLError):
        for index, document in enumerate(_document_trees(text)):
            if index in by_document:
                made = _edit_document(document, by_document.pop(index))
                splices += [splice.shifted(document.offset) for splice in made]
    for unreached in by_document.values():
        for change in unreached:
            change.abandon("its place in the text cannot be found")
    return in_text_order(splices)


def _document_trees(text: str) -> Iterator[DocumentTree]:
    spans = json_spans(text)
    if spans:
        return (json_document(text, span) for span in spans)
    return yaml_documents(text)


def _edit_document(document: DocumentTree, changes: list[Change]) -> list[Splice]:
    for change in changes:
        for edit in change.edits:
            path = (*change.workload.template_path, *edit.path)
            anchor = shared_anchor(document.root, change.origin.prefix, path)
            if anchor:
                change.abandon(f"the anchor &{anchor} is shared with something outside this workload")
    splices = _verified_splices(document, changes)
    if splices is None:
        # The items of a List that read back wrong are now abandoned, and the others may succeed without them.
        splices = _verified_splices(document, changes)
    if splices is None:
        for change in changes:
            change.abandon()
    return splices or []


def _verified_splices(document: DocumentTree, changes: list[Change]) -> list[Splice] | None:
    """None if the document would not read back as meant. The changes to the objects that differ are then abandoned."""
    changes = [change for change in changes if change.edits]
    if not changes:
        return []
    expected = _load_single(document.text[document.span])
    if expected is None:
        return None
    splices = _edit_data_and_text(document, expected, changes)
    actual = _load_single(apply_splices(document.text, splices, document.span))
    if same_data(actual, expected):
        return splices
    for change in changes:
        prefix = change.origin.prefix
        if not same_data(dig(actual, *prefix), dig(expected, *prefix)):
            change.abandon()
    return None


def _edit_data_and_text(document: DocumentTree, data: Any, changes: list[Change]) -> list[Splice]:
    """Make the edits in `data`, and return the splices that do the same to the text."""
    by_object = defaultdict(list)
    for change in changes:
        by_object[change.origin.prefix].append(change)
    splicer = Splicer(document.text, document.root)
    for prefix, object_changes in by_object.items():
        node = document.root
        for key in prefix:
            node = node.nodes_to(key)[-1]
        manifest = dig(data, *prefix)
        original = copy.deepcopy(manifest)
        for change in object_changes:
            apply_edits(dig(manifest, *change.workload.template_path), change.edits)
        rewrite_mapping(splicer, node, original, manifest)
    return splicer.splices


def _load_single(text: str) -> Any:
    """None unless the text is exactly one valid document."""
    try:
        documents = load_documents(text)
    except InputError:
        return None
    return documents[0] if len(documents) == 1 else None


@dataclass
class Revision:
    """A file before and after its edits."""

    old: ManifestFile
    new: ManifestFile
    changes: list[Change]
    splices: list[Splice]

    def diff(self) -> str:
        old = self.old
        if self.splices and old.encoding != "utf-8":
            raise Unavailable(f"{old.name} is {old.encoding.upper()}, which no diff can change", "use --write")
        real = Path(os.path.realpath(old.name))  # Neither patch nor git follows a link.
        # `patch -p0` takes the dot as this folder, and `git apply` strips it as it would `a/`.
        name = f"./{real.relative_to(Path.cwd())}" if real.is_relative_to(Path.cwd()) else str(real)
        splices = [splice.shifted(len(old.bom)) for splice in self.splices]
        return unified_diff(name, old.bom + old.text, splices)

    def save(self) -> None:
        file = Path(self.old.name)
        try:
            if not file.is_file() or not os.access(file, os.W_OK):
                raise Unavailable(f"{file} is not a regular file that you may write", "leave out --write for a diff")
            has_hard_links = file.stat().st_nlink > 1
            replace_file(file, self.old.encode(self.old.text), self.new.encode(self.new.text))
        except OSError as error:
            raise Unavailable(f"cannot edit {file}: {error.strerror}") from error
        if has_hard_links:
            console.warn(f"{file} had other hard links, which keep the old text")


def revise(file: ManifestFile, changes: list[Change]) -> Revision:
    """Make the edits in memory, and read the whole file back. `changes` has one entry for each of its workloads."""
    splices = splices_for(file.text, changes)
    if not splices:
        return Revision(file, file, changes, [])
    new = parse_into(ManifestFile(file.name), file.encode(apply_splices(file.text, splices)))
    edited = edited_objects(changes)
    expected = [edited.get(found, found.manifest) for found in file.objects]
    actual = [found.manifest for found in new.objects]
    if not new.errors and same_data(actual, expected):
        return Revision(file, new, changes, splices)
    for change in changes:
        change.abandon()
    return Revision(file, file, changes, [])
