"""The kinds that make pods, and where each keeps its template."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal, Protocol

from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit, Finding, Path, pointer
from kubectl_secure.objects.fragments import fragment_spec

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


class Form(Enum):
    """How much of a pod a custom resource holds."""

    POD_SPEC = auto()
    # Fields of a pod or a container among others, as in a Prometheus, a patch or a chart's values.
    SETTINGS = auto()
    # A securityContext under another name, such as containerSecurityContext.
    SECURITY_CONTEXT = auto()


@dataclass(frozen=True)
class Embedded:
    """The place of a pod's spec, or of a fragment of one, in a custom resource."""

    path: Path
    form: Form
    # Whether it is the `spec` of a template, so that the `metadata` beside it is the pod's.
    has_metadata: bool = False


@dataclass(frozen=True)
class Workload:
    """`manifest` is the whole object: one of KINDS, or else with `embedded`. Any part may have the wrong shape."""

    manifest: Object
    origin: Origin | None = None  # None for a live object.
    embedded: Embedded | None = None

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def name(self) -> str:
        return str(dig(self.manifest, "metadata", "name") or dig(self.manifest, "metadata", "generateName") or "")

    @property
    def namespace(self) -> str:
        """An object that is wrapped in another, as in an OpenShift Template, may name its own."""
        parents = self.parents if self.embedded else []
        wrapped = [parent for parent in parents if dig(parent, "kind") and dig(parent, "metadata", "namespace")]
        return str(dig(wrapped[-1] if wrapped else self.manifest, "metadata", "namespace") or "")

    @property
    def parents(self) -> list[object]:
        """All that encloses the template, from the whole object inwards."""
        path = self.template_path
        return [dig(self.manifest, *path[:length]) for length in range(len(path))]

    @property
    def claim_templates(self) -> list[str]:
        """The names of the volumes for which its controller makes claims."""
        lists = [dig(parent, "volumeClaimTemplates") for parent in self.parents]
        return [dig(claim, "metadata", "name") for claims in lists if isinstance(claims, list) for claim in claims]

    @property
    def is_fragment(self) -> bool:
        return self.embedded is not None and self.embedded.form is not Form.POD_SPEC

    @property
    def template_path(self) -> Path:
        if not self.embedded:
            return KINDS[self.kind][2]
        return self.embedded.path[:-1] if self.embedded.has_metadata else self.embedded.path

    @property
    def template(self) -> Object:
        """The pod, or what stands for it: a mapping with `metadata` and `spec`."""
        found = dig(self.manifest, *self.template_path)
        if self.embedded and self.is_fragment:
            return self._fragment_as_template(self.embedded)
        if not self.embedded or self.embedded.has_metadata:
            return found if isinstance(found, dict) else {}
        return {"spec": found}

    def _fragment_as_template(self, embedded: Embedded) -> Object:
        settings = dig(self.manifest, *embedded.path)
        if embedded.form is Form.SECURITY_CONTEXT:
            settings = {"securityContext": settings}
        metadata = dig(self.manifest, *self.template_path, "metadata") if embedded.has_metadata else {}
        return {"metadata": metadata, "spec": fragment_spec(settings, str(embedded.path[-1]))}

    def locate(self, field: str) -> str:
        """A JSON pointer into the template, as one into the whole object."""
        root = pointer(self.template_path)
        if not self.embedded:
            return root + field
        if not field.startswith("/spec"):
            return root + field if self.embedded.has_metadata else root
        inner = field.removeprefix("/spec")
        if self.is_fragment:
            inner = inner.removeprefix("/containers/0")
        if self.embedded.form is Form.SECURITY_CONTEXT:
            inner = inner.removeprefix("/securityContext")
        return pointer(self.embedded.path) + inner

    def edited(self, edits: Iterable[Edit]) -> "Workload":
        edited = replace(self, manifest=copy.deepcopy(self.manifest))
        apply_edits(edited.template, edits)
        return edited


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
