"""Pod templates inside custom resources, such as an Argo Rollout. They are found by shape, whatever the kind."""

import re
from collections.abc import Iterator
from typing import Any

from kubectl_secure.objects.fields import CONTAINER_LISTS, Object, dig
from kubectl_secure.objects.findings import Path
from kubectl_secure.objects.fragments import has_pod_settings, known_fields
from kubectl_secure.objects.shapes import entries
from kubectl_secure.objects.workload import Embedded, Form, Workload

# API groups whose objects mention containers and run none in this cluster: policies, schemas, patches, cloud services.
_GROUPS_WITHOUT_PODS = (
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "cnrm.cloud.google.com",
    "gatekeeper.sh",
    "kubewarden.io",
    "kustomize.config.k8s.io",
    "kyverno.io",
)
_POD_FIELDS = frozenset(("securityContext", "hostNetwork", "hostPID", "hostIPC", "volumes", *CONTAINER_LISTS))
_POD_KEYS = ("podspec", "podtemplate", "podtemplatespec")
# What is under such a key is merged into an object that we cannot see: a patch, an override, or a chart's values.
_MERGED_KEY = re.compile(r"^(?:patch|override|values)|Patch|Override|Values")


def find_embedded(manifest: Object) -> Iterator[Embedded]:
    """For an object that is not of a built-in workload kind."""
    group = "." + str(manifest.get("apiVersion")).rpartition("/")[0]
    if any(group.endswith(f".{name}") for name in _GROUPS_WITHOUT_PODS) or manifest.get("kind") == "PodSecurityPolicy":
        return
    for key, value in manifest.items():
        if key not in ("metadata", "status"):
            yield from _search(value, (key,), manifest)


def _search(value: Any, path: Path, parent: Any) -> Iterator[Embedded]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, (*path, index), value)
    elif isinstance(value, dict):
        found = _classify(value, path, parent)
        if found:
            yield found
        for key, item in value.items():
            already_judged = found and found.form is Form.POD_SPEC and key in CONTAINER_LISTS
            if not already_judged:
                yield from _search(item, (*path, key), value)


def _classify(value: Object, path: Path, parent: Any) -> Embedded | None:
    """Containers anywhere but in a pod's spec are taken for additions to a pod, as a Prometheus's sidecars are."""
    in_wrapped_pod = len(path) > 1 and path[-1] == "spec" and dig(parent, "kind") == "Pod"
    if (in_wrapped_pod or _is_named_as_pod_spec(path)) and not _POD_FIELDS.isdisjoint(value):
        merged = any(_MERGED_KEY.search(str(key)) for key in path)
        form = Form.POD_SPEC if entries(value.get("containers")) and not merged else Form.SETTINGS
        return Embedded(path, form, has_metadata=path[-1] == "spec")
    # Other things are called containers too, such as an Azure storage account's.
    has_containers = any("image" in container for _, container in entries(value.get("containers")))
    if has_containers or has_pod_settings(value):
        return Embedded(path, Form.SETTINGS)
    if str(path[-1]).endswith("SecurityContext"):
        return Embedded(path, Form.SECURITY_CONTEXT)
    return None


def _is_named_as_pod_spec(path: Path) -> bool:
    keys = [str(key).lower() for key in path]
    if len(keys) > 1 and keys[-1] == "spec":
        return keys[-2].endswith(("template", *_POD_KEYS))
    return keys[-1].endswith(_POD_KEYS)


def is_partial(workload: Workload) -> bool:
    """Whether it is only a part of a pod, which an operator merges with values that we cannot see."""
    if not workload.embedded:
        return False
    if workload.is_fragment:
        return True
    return not all(has_image(container) for _, container in entries(workload.template["spec"]["containers"]))


def has_image(container: Object) -> bool:
    # OpenShift's image triggers leave a space.
    return bool(str(container.get("image") or "").strip())


def is_standard_template(workload: Workload) -> bool:
    """Whether it is evidently the whole pod: a PodTemplateSpec with a selector beside it, as in a Deployment."""
    if not workload.embedded or not workload.embedded.has_metadata or is_partial(workload):
        return False
    if not dig(workload.parents[-1], "selector"):
        return False
    spec = workload.template["spec"]
    named = all(dig(container, "name") for container in spec["containers"])
    return named and spec == without_custom_fields(spec)


def without_custom_fields(spec: Object) -> Object:
    """A custom resource may add fields to a pod's spec or a container, as Knative adds containerConcurrency."""
    known = known_fields(spec, "V1PodSpec")
    for kind in CONTAINER_LISTS:
        if isinstance(known.get(kind), list):
            known[kind] = [known_fields(container, "V1Container") for _, container in entries(known[kind])]
    return known
