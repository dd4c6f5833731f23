"""A pod as the checks read it, and the failures that they report. A field of the wrong type reads as unset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kubectl_secure.objects.fields import CONTAINER_LISTS, Object
from kubectl_secure.objects.findings import Edit, FieldPath
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty


class Scope:
    """One of the places that have a securityContext: the pod's spec, or a container."""

    __slots__ = ("fields", "path", "security_context")

    def __init__(self, path: FieldPath, fields: Object) -> None:
        self.path = path
        # The pod's spec or the container itself.
        self.fields = fields
        self.security_context = mapping_or_empty(fields.get("securityContext"))

    def __str__(self) -> str:
        if self.path == ("spec",):
            return "pod"
        return f'container "{self.fields.get("name", "")}"'

    def context_path(self, *keys: str | int) -> FieldPath:
        """The path of a field of its securityContext, from the root of the pod."""
        return (*self.path, "securityContext", *keys)

    @property
    def privileged(self) -> bool:
        return self.security_context.get("privileged") is True

    @property
    def added_capabilities(self) -> list[Any]:
        capabilities = mapping_or_empty(self.security_context.get("capabilities"))
        return list_or_empty(capabilities.get("add"))


class PodView:
    def __init__(self, pod: Object) -> None:
        metadata = mapping_or_empty(pod.get("metadata"))
        self.annotations = mapping_or_empty(metadata.get("annotations"))
        self.spec = mapping_or_empty(pod.get("spec"))
        self.pod_scope = Scope(("spec",), self.spec)
        self.containers: list[Scope] = []
        for list_name in CONTAINER_LISTS:
            if list_name in self.spec:
                for index, container in entries(self.spec[list_name]):
                    self.containers.append(Scope(("spec", list_name, index), container))
        self.scopes = [self.pod_scope, *self.containers]
        # The server refuses Linux-only fields on such a pod, even where an old policy version demands them.
        self.is_windows = mapping_or_empty(self.spec.get("os")).get("name") == "windows"
        self.has_user_namespace = self.spec.get("hostUsers") is False


@dataclass(slots=True)
class CheckFailure:
    """What a check returns. `check_pod` adds the check's name, which makes it a Finding."""

    message: str
    remedy: str
    edits: Sequence[Edit]
    # As in Finding: the edits undo nothing that the pod states.
    harmless: bool = False
    # The fields at fault, if they are not those of the edits.
    paths: Sequence[FieldPath] = ()


def name_containers(containers: Sequence[Scope]) -> str:
    if len(containers) == 1:
        return str(containers[0])
    names = ", ".join(f'"{container.fields.get("name", "")}"' for container in containers)
    return f"containers {names}"
