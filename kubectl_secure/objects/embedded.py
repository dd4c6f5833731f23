"""Pods inside custom resources, such as an Argo Rollout. They are found by their fields, whatever the kind.

A custom resource may hold a pod's whole spec, or a fragment: some settings of a pod or container, outside any spec.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from kubectl_secure.objects.api_schema import known_fields
from kubectl_secure.objects.fields import CONTAINER_LISTS, HOST_NAMESPACES, PROBES, Object, dig
from kubectl_secure.objects.findings import FieldPath
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty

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
_POD_SPEC_FIELDS = frozenset(("securityContext", "volumes", *HOST_NAMESPACES, *CONTAINER_LISTS))
_POD_KEY_SUFFIXES = ("podspec", "podtemplate", "podtemplatespec")
# What is under such a key is merged into an object that we cannot see: a patch, an override, or a chart's values.
_MERGED_KEY = re.compile(r"^(?:patch|override|values)|Patch|Override|Values")
# A container's fields under which `host` or `hostPort` may be set.
_FIELDS_WITH_HOSTS = ("ports", *PROBES, "lifecycle")


class EmbeddedForm(Enum):
    """How much of a pod a custom resource holds."""

    POD_SPEC = auto()
    # Fields of a pod or a container among others, as in a Prometheus, a patch or a chart's values.
    SETTINGS = auto()
    # A securityContext under another name, such as containerSecurityContext.
    SECURITY_CONTEXT = auto()


@dataclass(frozen=True)
class Embedded:
    """The place of a pod's spec, or of a fragment of one, in a custom resource."""

    path: FieldPath
    form: EmbeddedForm
    # Whether it is the `spec` of a template, so that the `metadata` beside it is the pod's.
    has_metadata: bool = False


def find_embedded(manifest: Object) -> Iterator[Embedded]:
    """Every pod spec and fragment in an object that is not of a built-in workload kind."""
    if _runs_no_pods(manifest):
        return
    for key, value in manifest.items():
        if key not in ("metadata", "status"):
            yield from _search(value, (key,), manifest)


def _runs_no_pods(manifest: Object) -> bool:
    if manifest.get("kind") == "PodSecurityPolicy":
        return True
    group = str(manifest.get("apiVersion")).rpartition("/")[0]
    return any(group == name or group.endswith(f".{name}") for name in _GROUPS_WITHOUT_PODS)


def _search(value: Any, path: FieldPath, parent: Any) -> Iterator[Embedded]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, (*path, index), value)
    elif isinstance(value, dict):
        found = _classify(value, path, parent)
        if found:
            yield found
        is_pod_spec = found is not None and found.form is EmbeddedForm.POD_SPEC
        for key, item in value.items():
            if is_pod_spec and key in CONTAINER_LISTS:
                continue  # They are judged as part of that pod.
            yield from _search(item, (*path, key), value)


def _classify(value: Object, path: FieldPath, parent: Any) -> Embedded | None:
    is_spec_of_a_pod = len(path) > 1 and path[-1] == "spec" and dig(parent, "kind") == "Pod"
    if (is_spec_of_a_pod or _is_named_as_pod_spec(path)) and not _POD_SPEC_FIELDS.isdisjoint(value):
        is_merged = any(_MERGED_KEY.search(str(key)) for key in path)
        is_whole = bool(entries(value.get("containers"))) and not is_merged
        form = EmbeddedForm.POD_SPEC if is_whole else EmbeddedForm.SETTINGS
        return Embedded(path, form, has_metadata=path[-1] == "spec")
    # Containers outside a pod's spec are additions to a pod, as a Prometheus's sidecars are. They must have an image,
    # since other things are called containers too, such as an Azure storage account's.
    has_containers = any("image" in container for _, container in entries(value.get("containers")))
    if has_containers or _has_security_settings(value):
        return Embedded(path, EmbeddedForm.SETTINGS)
    if str(path[-1]).endswith("SecurityContext"):
        return Embedded(path, EmbeddedForm.SECURITY_CONTEXT)
    return None


def _is_named_as_pod_spec(path: FieldPath) -> bool:
    keys = [str(key).lower() for key in path]
    if len(keys) > 1 and keys[-1] == "spec":
        return keys[-2].endswith("template") or keys[-2].endswith(_POD_KEY_SUFFIXES)
    return keys[-1].endswith(_POD_KEY_SUFFIXES)


def _has_security_settings(value: Object) -> bool:
    """Whether it has a field of a pod or container that Pod Security reads."""
    if any(value.get(key) is True for key in HOST_NAMESPACES):
        return True
    if mapping_or_empty(value.get("securityContext")) or entries(value.get("volumes")):
        return True
    return bool(_fields_naming_a_host(value))


def fragment_spec(settings: Object, container_name: str) -> Object:
    """The fragment as a pod's spec with one container, so that it can be judged.

    Its securityContext is taken for the pod's, unless it has a field that only a container's has.
    """
    context = mapping_or_empty(settings.get("securityContext"))
    pod_context = known_fields(context, "V1PodSecurityContext")
    container_context = known_fields(context, "V1SecurityContext")
    if container_context.keys() <= pod_context.keys():
        container_context = {}

    container = {"name": settings.get("name") or container_name, "securityContext": container_context}
    container.update(_fields_naming_a_host(settings))
    spec = _pod_level_settings(settings)
    spec["securityContext"] = {key: item for key, item in pod_context.items() if key not in container_context}
    spec["containers"] = [container]
    return spec


def security_settings_only(spec: Object) -> Object:
    """A pod's spec without the fields that Pod Security does not read. Containers and volumes keep their indexes."""
    reduced = _pod_level_settings(spec)
    reduced["securityContext"] = spec.get("securityContext")
    for list_name in ("initContainers", "containers"):
        reduced[list_name] = []
        for _, container in entries(spec.get(list_name)):
            kept = {key: container.get(key) for key in ("name", "image", "securityContext")}
            reduced[list_name].append(kept | _fields_naming_a_host(container))
    return reduced


def without_custom_fields(spec: Object) -> Object:
    """A custom resource may add fields to a pod's spec or a container, as Knative adds containerConcurrency."""
    known = known_fields(spec, "V1PodSpec")
    for list_name in CONTAINER_LISTS:
        if isinstance(known.get(list_name), list):
            known[list_name] = [known_fields(container, "V1Container") for _, container in entries(known[list_name])]
    return known


def has_image(container: Object) -> bool:
    # OpenShift's image triggers leave a space.
    return bool(str(container.get("image") or "").strip())


def _pod_level_settings(value: Object) -> Object:
    """The fields of a pod's spec that Pod Security reads, apart from its securityContext and containers."""
    settings: Object = {}
    for key in (*HOST_NAMESPACES, "hostUsers"):
        if isinstance(value.get(key), bool):
            settings[key] = value[key]
    if dig(value, "os", "name") == "windows":
        settings["os"] = {"name": "windows"}
    settings["volumes"] = []
    for index, volume in enumerate(list_or_empty(value.get("volumes"))):
        # A resource may have volume types of its own, such as a virtual machine's disks.
        standard = known_fields(mapping_or_empty(volume), "V1Volume")
        settings["volumes"].append({"name": f"volume-{index}"} | standard)
    return settings


def _fields_naming_a_host(container: Object) -> Object:
    return {key: container[key] for key in _FIELDS_WITH_HOSTS if _names_a_host(container.get(key))}


def _names_a_host(value: Any) -> bool:
    if not isinstance(value, dict):
        return any(_names_a_host(item) for item in list_or_empty(value))
    if value.get("host") or value.get("hostPort"):
        return True
    return any(_names_a_host(item) for item in value.values())
