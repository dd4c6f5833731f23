"""Write a value into a draft, and leave alone whatever the user asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from kubectl_secure.objects.fields import Object, child, containers, dig, find_container
from kubectl_secure.podspec.draft import Draft


class Level(Enum):
    """Where to write a securityContext field that both a pod and a container have."""

    BOTH = auto()
    POD = auto()
    CONTAINERS = auto()


@dataclass
class Editor:
    """The value None removes a field."""

    draft: Draft
    level: Level = Level.BOTH
    # Write over what the user asked for. Such a pod is only ever sent as a dry-run, to test advice.
    overrides: bool = False

    @property
    def is_ephemeral(self) -> bool:
        return self.draft.purpose == "debug"

    @property
    def asked_pod(self) -> Object:
        """The pod of an ephemeral container already exists, so its fields are not ones that the user asked for."""
        return {} if self.overrides or self.is_ephemeral else self.draft.asked

    def containers(self) -> Iterator[tuple[Object, Object]]:
        """Each container that may be changed, and what the user asked of it."""
        draft = self.draft
        for container in [draft.main] if self.is_ephemeral else containers(draft.pod):
            asked = None if self.overrides else find_container(draft.asked, container["name"])
            yield container, asked or {}

    def set_on_pod(self, path: tuple[str, ...], value: Any) -> None:
        if not self.is_ephemeral:
            put(self.draft.pod, self.asked_pod, path, value)

    def set_on_containers(self, path: tuple[str, ...], value: Any) -> None:
        for container, asked in self.containers():
            put(container, asked, path, value)

    def set_security_field(self, name: str, value: Any) -> None:
        """For one that only a container has. Most make no sense in a container that is privileged."""
        for container, asked in self.containers():
            if not dig(asked, "securityContext", "privileged"):
                put(container, asked, ("securityContext", name), value)

    def set_at_both_levels(self, name: str, value: Any) -> None:
        pod_path = ("spec", "securityContext", name)
        if dig(self.asked_pod, *pod_path) not in (None, value):
            return
        on_pod_only = self.level is Level.POD and not self.is_ephemeral
        self.set_security_field(name, None if on_pod_only else value)
        if self.level is Level.CONTAINERS:
            self.set_on_pod(pod_path, None)
        elif dig(self.draft.main, "securityContext", name) in (None, value) or self.draft.purpose == "workload":
            self.set_on_pod(pod_path, value)


def put(target: Object, asked: Object, path: tuple[str, ...], value: Any) -> None:
    if dig(asked, *path) is not None:
        return
    if value is not None:
        child(target, *path[:-1])[path[-1]] = value
    elif dig(target, *path[:-1]):
        child(target, *path[:-1]).pop(path[-1], None)
