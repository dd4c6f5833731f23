"""The kinds that make pods, and where each keeps its template."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from kubectl_secure.policy.finding import Edit, Finding, Path
from kubectl_secure.policy.pods import Object, dig

_TEMPLATE = ("spec", "template")
# Kind: API version, plural, and the path to the pod or its template.
KINDS: dict[str, tuple[str, str, Path]] = {
    "Pod": ("v1", "pods", ()),
    "PodTemplate": ("v1", "podtemplates", ("template",)),
    "ReplicationController": ("v1", "replicationcontrollers", _TEMPLATE),
    "Deployment": ("apps/v1", "deployments", _TEMPLATE),
    "StatefulSet": ("apps/v1", "statefulsets", _TEMPLATE),
    "DaemonSet": ("apps/v1", "daemonsets", _TEMPLATE),
    "ReplicaSet": ("apps/v1", "replicasets", _TEMPLATE),
    "Job": ("batch/v1", "jobs", _TEMPLATE),
    "CronJob": ("batch/v1", "cronjobs", ("spec", "jobTemplate", *_TEMPLATE)),
}


class Origin(Protocol):
    """Where in a file an object was written."""

    @property
    def file(self) -> str: ...

    def line(self, pointer: str) -> int:
        """Of the field at this pointer from the object's root, or of its nearest parent that is there. From 1."""


@dataclass(frozen=True)
class Workload:
    """`manifest` is the whole object, of one of KINDS. From a file, any part of it may have the wrong shape."""

    manifest: Object
    origin: Origin | None = None  # None for a live object.

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def name(self) -> str:
        return str(dig(self.manifest, "metadata", "name") or dig(self.manifest, "metadata", "generateName") or "")

    @property
    def namespace(self) -> str:
        return str(dig(self.manifest, "metadata", "namespace") or "")

    @property
    def template_path(self) -> Path:
        return KINDS[self.kind][2]

    @property
    def template(self) -> Object:
        """The pod, or what stands for it: a mapping with `metadata` and `spec`."""
        found = dig(self.manifest, *self.template_path)
        return found if isinstance(found, dict) else {}

    def edited(self, edits: Iterable[Edit]) -> "Workload":
        manifest = copy.deepcopy(self.manifest)
        apply_edits(dig(manifest, *self.template_path), edits)
        return Workload(manifest, self.origin)


def apply_edits(pod: Object, edits: Iterable[Edit]) -> None:
    for edit in edits:
        parent = pod
        for part in edit.path[:-1]:
            if dig(parent, part) is None:
                parent[part] = {}  # type: ignore[index]
            parent = dig(parent, part)
        if edit.value is None:
            parent.pop(str(edit.path[-1]), None)
        else:
            parent[str(edit.path[-1])] = copy.deepcopy(edit.value)


@dataclass
class Result:
    workload: Workload
    findings: list[Finding] = field(default_factory=list)
    # Why no verdict could be had, if none could.
    unverified: str = ""
    # Who the server judged it for. Empty offline.
    verified_as: str = ""
    # The namespace in which it was judged.
    namespace: str = ""

    @property
    def status(self) -> Literal["pass", "fail", "unverified"]:
        if any(finding.severity == "violation" for finding in self.findings):
            return "fail"
        return "unverified" if self.unverified else "pass"
