"""An object that makes pods, the pod template within it, and the result of checking it."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from kubectl_secure.objects.embedded import Embedded, EmbeddedForm, fragment_spec, has_image, without_custom_fields
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit, FieldPath, Finding, pointer
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty

Status = Literal["pass", "fail", "unverified"]


class Origin(Protocol):
    """Where in a file an object was written."""

    @property
    def file(self) -> str: ...

    def line(self, pointer: str) -> int:
        """Of the field at this pointer from the object's root, or of its nearest parent that is there. From 1."""


@dataclass(frozen=True)
class Workload:
    """One pod template and the object that holds it. No server has validated it, so any field may have any type."""

    # The whole object.
    manifest: Object
    # None for a live object.
    origin: Origin | None = None
    # Where the pod is in a custom resource. None for an object of one of WORKLOAD_KINDS.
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
        if self.embedded:
            for parent in reversed(self._template_parents):
                if dig(parent, "kind") and dig(parent, "metadata", "namespace"):
                    return str(parent["metadata"]["namespace"])
        return str(dig(self.manifest, "metadata", "namespace") or "")

    @property
    def template_path(self) -> FieldPath:
        if not self.embedded:
            return WORKLOAD_KINDS[self.kind].template_path
        if self.embedded.has_metadata:
            return self.embedded.path[:-1]
        return self.embedded.path

    @property
    def template(self) -> Object:
        """The pod or pod template: a mapping with `metadata` and `spec`. For a fragment, one that is built from it."""
        if self.embedded and self.is_fragment:
            return self._fragment_as_template(self.embedded)
        found = dig(self.manifest, *self.template_path)
        if self.embedded and not self.embedded.has_metadata:
            return {"spec": found}
        return mapping_or_empty(found)

    def _fragment_as_template(self, embedded: Embedded) -> Object:
        settings = dig(self.manifest, *embedded.path)
        if embedded.form is EmbeddedForm.SECURITY_CONTEXT:
            settings = {"securityContext": settings}
        metadata = dig(self.manifest, *self.template_path, "metadata") if embedded.has_metadata else {}
        return {"metadata": metadata, "spec": fragment_spec(settings, str(embedded.path[-1]))}

    @property
    def _template_parents(self) -> list[Any]:
        """All that encloses the template, from the whole object inwards."""
        path = self.template_path
        return [dig(self.manifest, *path[:length]) for length in range(len(path))]

    @property
    def claim_template_names(self) -> list[str]:
        """The names in volumeClaimTemplates: the volumes for which its controller makes PVCs."""
        names = []
        for parent in self._template_parents:
            for claim in list_or_empty(dig(parent, "volumeClaimTemplates")):
                names.append(dig(claim, "metadata", "name"))
        return names

    @property
    def is_fragment(self) -> bool:
        """Whether it is only some settings in a custom resource, and no pod spec."""
        return self.embedded is not None and self.embedded.form is not EmbeddedForm.POD_SPEC

    @property
    def is_partial(self) -> bool:
        """Whether it is only a part of a pod, which an operator merges with values that we cannot see."""
        if not self.embedded:
            return False
        if self.is_fragment:
            return True
        containers = entries(self.template["spec"]["containers"])
        return not all(has_image(container) for _, container in containers)

    @property
    def is_standard_embedded_template(self) -> bool:
        """Whether a custom resource holds the whole pod as a Deployment does: a PodTemplateSpec beside a selector."""
        if not self.embedded or not self.embedded.has_metadata or self.is_partial:
            return False
        if not dig(self._template_parents[-1], "selector"):
            return False
        spec = self.template["spec"]
        if not all(dig(container, "name") for container in spec["containers"]):
            return False
        return bool(spec == without_custom_fields(spec))

    def locate(self, template_pointer: str) -> str:
        """Turn a JSON pointer into the template into one into the whole object."""
        root = pointer(self.template_path)
        if not self.embedded:
            return root + template_pointer
        if not template_pointer.startswith("/spec"):
            return root + template_pointer if self.embedded.has_metadata else root
        # Take off the levels that `template` put around the custom resource's own fields.
        inner = template_pointer.removeprefix("/spec")
        if self.is_fragment:
            inner = inner.removeprefix("/containers/0")
        if self.embedded.form is EmbeddedForm.SECURITY_CONTEXT:
            inner = inner.removeprefix("/securityContext")
        return pointer(self.embedded.path) + inner

    def locate_fields(self, finding: Finding) -> list[str]:
        """The finding's fields, as JSON pointers into the whole object."""
        if finding.in_pod:
            return [self.locate(each) for each in finding.fields]
        return list(finding.fields)

    def edited(self, edits: Iterable[Edit]) -> "Workload":
        """A copy, with the edits made in its template."""
        edited = replace(self, manifest=copy.deepcopy(self.manifest))
        apply_edits(edited.template, edits)
        return edited


def apply_edits(pod: Object, edits: Iterable[Edit]) -> None:
    for edit in edits:
        parent: Any = pod
        for part in edit.path[:-1]:
            if dig(parent, part) is None:
                parent[part] = {}
            parent = parent[part]
        key = str(edit.path[-1])
        if edit.value is None:
            parent.pop(key, None)
        else:
            parent[key] = copy.deepcopy(edit.value)


@dataclass
class Result:
    """The verdict on one workload."""

    workload: Workload
    findings: list[Finding] = field(default_factory=list)
    # Why no verdict could be had, if none could.
    unverified: str = ""
    # Who the server judged it for. Empty offline.
    verified_as: str = ""
    # The namespace in which it was judged.
    namespace: str = ""

    @property
    def violations(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "violation"]

    @property
    def status(self) -> Status:
        if self.violations:
            return "fail"
        return "unverified" if self.unverified else "pass"

    @property
    def full_name(self) -> str:
        """NAMESPACE/KIND/NAME, without the namespace if none is known."""
        namespace = self.namespace or self.workload.namespace
        parts = (namespace, self.workload.kind.lower(), self.workload.name or "(unnamed)")
        return "/".join(part for part in parts if part)
