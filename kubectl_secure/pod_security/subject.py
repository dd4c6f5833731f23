"""A pod as the checks read it, and what they say of it. Any part of the pod may have the wrong shape."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kubectl_secure.objects.fields import CONTAINER_LISTS, Object
from kubectl_secure.objects.findings import Edit, Path
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty


class Scope:
    """What has a securityContext: the pod's spec, or a container."""

    __slots__ = ("body", "context", "path")

    def __init__(self, path: Path, body: Object) -> None:
        self.path = path
        self.body = body
        self.context = mapping_or_empty(body.get("securityContext"))

    def __str__(self) -> str:
        return "pod" if self.path == ("spec",) else f'container "{self.body.get("name", "")}"'

    def at(self, *keys: str | int) -> Path:
        return (*self.path, "securityContext", *keys)

    @property
    def privileged(self) -> bool:
        return self.context.get("privileged") is True

    @property
    def added_capabilities(self) -> list[Any]:
        return list_or_empty(mapping_or_empty(self.context.get("capabilities")).get("add"))


class Subject:
    def __init__(self, pod: Object) -> None:
        self.spec = mapping_or_empty(mapping_or_empty(pod).get("spec"))
        self.annotations = mapping_or_empty(mapping_or_empty(mapping_or_empty(pod).get("metadata")).get("annotations"))
        self.top = Scope(("spec",), self.spec)
        self.containers = [
            Scope(("spec", kind, index), body)
            for kind in CONTAINER_LISTS
            if kind in self.spec
            for index, body in entries(self.spec[kind])
        ]
        self.scopes = [self.top, *self.containers]
        # The server refuses Linux-only fields on such a pod, even where an old policy version demands them.
        self.windows = mapping_or_empty(self.spec.get("os")).get("name") == "windows"
        self.user_namespace = self.spec.get("hostUsers") is False


class Breach(NamedTuple):
    """A finding that still lacks the name of its rule. `paths` defaults to those of the edits."""

    message: str
    remedy: str
    edits: Sequence[Edit]
    harmless: bool = False
    paths: Sequence[Path] = ()


Breaches = Iterator[Breach]


def names(scopes: Sequence[Scope]) -> str:
    if len(scopes) == 1:
        return str(scopes[0])
    return "containers " + ", ".join(f'"{scope.body.get("name", "")}"' for scope in scopes)
