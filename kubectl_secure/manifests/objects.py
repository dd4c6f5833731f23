"""Find the Kubernetes objects in a document, and tell which of them make pods."""

import difflib
import functools
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kubectl_secure.objects.embedded import find_embedded
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.findings import FieldPath
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.objects.workload import Workload
from kubectl_secure.yamltext.document import Document, LineError

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# What kustomize assumes of such a file.
_KUSTOMIZATION_TYPE = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}


@dataclass(frozen=True, eq=False, slots=True)
class ManifestObject:
    """An object and where it was written. Lines are looked up through `manifest`, so change only a copy of it."""

    manifest: Object
    file: str
    # Its path within its document: (), or ("items", 3) in a List.
    prefix: FieldPath
    _document: Document = field(repr=False)

    @property
    def document(self) -> int:
        """The position of its document in the file, from 0."""
        return self._document.index

    def line(self, pointer: str) -> int:
        """The line of the field at this JSON pointer, or of its nearest parent that exists."""
        keys = [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]
        return self._document.line([*self.prefix, *keys])


def is_workload(manifest: Object) -> bool:
    """Whether it is of a built-in kind, and not a custom resource of the same name."""
    kind = WORKLOAD_KINDS.get(manifest["kind"])
    return kind is not None and _api_group(manifest["apiVersion"]) in (kind.group, "extensions")


def workloads_of(found: ManifestObject) -> list[Workload]:
    """One for a built-in workload, and one for each pod template in any other object."""
    if is_workload(found.manifest):
        return [Workload(found.manifest, found)]
    return [Workload(found.manifest, found, embedded) for embedded in find_embedded(found.manifest)]


def find_objects(document: Document, file: str) -> Iterator[ManifestObject | LineError]:
    """Other YAML yields nothing. A malformed workload is an error, so that it cannot pass by being skipped."""
    data = document.data
    if isinstance(data, list):
        if any(_looks_like_workload(item) for item in data):
            problem = "kubectl does not read a bare list; put it under the items of a v1 List"
            yield LineError(document.line(()), problem)
    elif document.json_error and _text_field(data, "kind") and _text_field(data, "apiVersion"):
        yield document.json_error
    elif isinstance(data, dict):
        if os.path.basename(file) in KUSTOMIZATION_FILES:
            data = _KUSTOMIZATION_TYPE | data
        yield from _objects_in(data, (), document, file)


def _looks_like_workload(item: Any) -> bool:
    return _text_field(item, "kind") in WORKLOAD_KINDS and bool(_text_field(item, "apiVersion")) and "metadata" in item


def _objects_in(data: Object, prefix: FieldPath, document: Document, file: str) -> Iterator[ManifestObject | LineError]:
    kind = _text_field(data, "kind")
    version = _text_field(data, "apiVersion")
    items = data.get("items")
    # kubectl takes anything with items for a list, whatever its kind.
    if kind and isinstance(items, list):
        for index, item in enumerate(items):
            path = (*prefix, "items", index)
            if isinstance(item, dict):
                if kind != "List" and not item.get("kind") and not item.get("apiVersion"):
                    # The API server leaves both out of the items of a PodList.
                    item = item | {"apiVersion": version, "kind": kind.removesuffix("List")}
                yield from _objects_in(item, path, document, file)
            elif kind.endswith("List") and version and item is not None:
                yield LineError(document.line(path), f"an item of this {kind} is not an object")
        if kind not in WORKLOAD_KINDS:
            return
    problem = _type_problem(data, kind, version)
    if problem:
        yield LineError(document.line(prefix), problem)
    elif kind and version:
        yield ManifestObject(data, file, prefix, document)


def _type_problem(data: Object, kind: str, version: str) -> str:
    """What is wrong with the kind or apiVersion of something that is meant as a workload. Empty if nothing is."""
    lacks_one = bool(kind) != bool(version)
    if lacks_one and kind not in WORKLOAD_KINDS and "metadata" in data and any(find_embedded(data)):
        return "this object has no apiVersion" if kind else "this object has no kind"
    is_custom_resource = "." in _api_group(version)
    if is_custom_resource or not ("metadata" in data or "spec" in data):
        return ""
    if not kind:
        return "this object has no kind" if version and "spec" in data else ""
    intended = _nearest_workload_kind(kind)
    if not intended or (version and is_workload(data)):
        return ""
    if intended != kind:
        return f"the kind {kind!r} is spelled {intended}" if version else ""
    return f"a {kind} needs apiVersion: {WORKLOAD_KINDS[kind].api_version}"


@functools.lru_cache(maxsize=256)
def _nearest_workload_kind(kind: str) -> str:
    """The cutoff is high enough to leave out the nearest real kinds, OpenShift's Template and DeploymentConfig."""
    if kind.endswith("List"):
        return ""
    names = {name.lower(): name for name in WORKLOAD_KINDS}
    normalized = unicodedata.normalize("NFKC", kind).strip().lower()
    matches = difflib.get_close_matches(normalized, names, n=1, cutoff=0.85)
    return names[matches[0]] if matches else ""


def _api_group(version: str) -> str:
    return version.rpartition("/")[0]


def _text_field(data: Any, key: str) -> str:
    value = data.get(key) if isinstance(data, dict) else None
    return value if isinstance(value, str) else ""
