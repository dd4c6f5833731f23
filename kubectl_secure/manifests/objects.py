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
from kubectl_secure.objects.findings import Path
from kubectl_secure.objects.workload import KINDS, Workload
from kubectl_secure.yamltext.loader_tree import Document, Fault

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# What kustomize assumes of such a file.
_KUSTOMIZATION = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}


@dataclass(frozen=True, eq=False, slots=True)
class Found:
    """An object and where it was written. Lines are looked up through `manifest`, so change only a copy of it."""

    manifest: Object
    file: str
    # Its path within its document: (), or ("items", 3) in a List.
    prefix: Path
    _tree: Document = field(repr=False)

    @property
    def document(self) -> int:
        return self._tree.index

    def line(self, pointer: str) -> int:
        parts = (part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:])
        return self._tree.line((*self.prefix, *parts))


def is_workload(manifest: Object) -> bool:
    kind = manifest["kind"]
    return kind in KINDS and _group(manifest["apiVersion"]) in (_group(KINDS[kind][0]), "extensions")


def workloads_of(found: Found) -> list[Workload]:
    """One for a built-in workload, and one for each pod template in any other object."""
    if is_workload(found.manifest):
        return [Workload(found.manifest, found)]
    return [Workload(found.manifest, found, embedded) for embedded in find_embedded(found.manifest)]


def find_objects(document: Document, file: str) -> Iterator[Found | Fault]:
    """Other YAML yields nothing. What is plainly meant as a workload, and is not one, is a fault and never a pass."""
    data = document.data
    if isinstance(data, list):
        if any(_text(item, "kind") in KINDS and _text(item, "apiVersion") and "metadata" in item for item in data):
            yield Fault(document.line(()), "kubectl does not read a bare list; put it under the items of a v1 List")
    elif document.flaw and _text(data, "kind") and _text(data, "apiVersion"):
        yield document.flaw
    elif isinstance(data, dict):
        if os.path.basename(file) in KUSTOMIZATION_FILES:
            data = _KUSTOMIZATION | data
        yield from _walk(data, (), document, file)


def _walk(data: Object, prefix: Path, document: Document, file: str) -> Iterator[Found | Fault]:
    kind, version, items = _text(data, "kind"), _text(data, "apiVersion"), data.get("items")
    # kubectl takes anything with items for a list, whatever its kind.
    if kind and isinstance(items, list):
        for index, item in enumerate(items):
            path = (*prefix, "items", index)
            if isinstance(item, dict):
                if kind != "List" and not item.get("kind") and not item.get("apiVersion"):
                    # The API server leaves both out of the items of a PodList.
                    item = item | {"apiVersion": version, "kind": kind.removesuffix("List")}
                yield from _walk(item, path, document, file)
            elif kind.endswith("List") and version and item is not None:
                yield Fault(document.line(path), f"an item of this {kind} is not an object")
        if kind not in KINDS:
            return
    if problem := _misnamed(data, kind, version):
        yield Fault(document.line(prefix), problem)
    elif kind and version:
        yield Found(data, file, prefix, document)


def _misnamed(data: Object, kind: str, version: str) -> str:
    if bool(kind) != bool(version) and kind not in KINDS and "metadata" in data and any(find_embedded(data)):
        return f"this object has no {'apiVersion' if kind else 'kind'}"
    # The group of a custom resource always has a dot.
    if "." in _group(version) or not data.keys() & {"metadata", "spec"}:
        return ""
    if not kind:
        return "this object has no kind" if version and "spec" in data else ""
    meant = _nearest_kind(kind)
    if not meant or (version and is_workload(data)):
        return ""
    if meant != kind:
        return f"the kind {kind!r} is spelled {meant}" if version else ""
    return f"a {kind} needs apiVersion: {KINDS[kind][0]}"


@functools.lru_cache(maxsize=256)
def _nearest_kind(kind: str) -> str:
    """The cutoff is above the nearest real kinds, OpenShift's Template and DeploymentConfig."""
    names = {name.lower(): name for name in KINDS}
    near = difflib.get_close_matches(unicodedata.normalize("NFKC", kind).strip().lower(), names, 1, 0.85)
    return names[near[0]] if near and not kind.endswith("List") else ""


def _group(version: str) -> str:
    return version.rpartition("/")[0]


def _text(data: Any, key: str) -> str:
    value = data.get(key) if isinstance(data, dict) else None
    return value if isinstance(value, str) else ""
