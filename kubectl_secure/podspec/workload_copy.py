"""`shell --like`: copy a workload's environment and confinement, and nothing that would make us one of its pods."""

import copy
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from kubectl_secure.objects.fields import (
    APPARMOR_ANNOTATION,
    Object,
    child,
    choose_container,
    dig,
    effective,
    find_container,
    literal,
)
from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.volumes import storage_source
from kubectl_secure.terminal.console import console

_POD_FIELDS = (
    "serviceAccountName",
    "imagePullSecrets",
    "tolerations",
    "nodeSelector",
    "runtimeClassName",
    "dnsPolicy",
    "dnsConfig",
    "hostAliases",
    "enableServiceLinks",
    "hostUsers",
)
_GROUP_FIELDS = ("fsGroup", "fsGroupChangePolicy", "supplementalGroups", "supplementalGroupsPolicy")
_CONTAINER_FIELDS = ("image", "imagePullPolicy", "env", "envFrom", "workingDir")
_IDENTITY_FIELDS = ("runAsUser", "runAsGroup", "seLinuxOptions")
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_METADATA_PATH = re.compile(r"metadata\.(labels|annotations)(?:\['(.*)'\])?")
_FILE_ANNOTATION = "like.kubectl-secure/file-"


@dataclass(frozen=True)
class Original:
    """The workload that --like names."""

    reference: str
    template: Object
    # Gives the template with what admission and the controller add to a real pod. It may cost a request.
    as_running: Callable[[], Object]
    container: str | None
    writable: bool
    # The options that flags or a runtime gave. They win over what is copied.
    flags: PodOptions


def copy_workload(pod: Object, original: Original) -> None:
    """Copy into `pod` from one container of the workload, and say what was left out."""
    template, flags = original.template, original.flags
    source = choose_container(template, original.container)
    _note_containers(original, source)

    spec = pod["spec"]
    spec |= _pick(template["spec"], _POD_FIELDS)
    spec["containers"][0] |= _pick(source, _CONTAINER_FIELDS)
    groups = _pick(template["spec"].get("securityContext") or {}, _GROUP_FIELDS)
    if groups:
        spec["securityContext"] = groups
    _copy_confinement(pod, template, source, flags)
    _copy_mounts(pod, template, source, writable=original.writable, token=bool(flags.service_account))
    _keep_downward_values(pod, original.as_running, source["name"], flags)

    labels = dig(template, "metadata", "labels") or {}
    if not labels.keys() & flags.labels.keys():
        console.note(
            f"this pod has none of the labels of {original.reference}, so its NetworkPolicies do not select it; "
            "-l KEY=VALUE adds a label, and the pod still takes no traffic"
        )


def defaults_for_copy(defaults: PodOptions, template: Object) -> PodOptions:
    """The config's defaults that apply. They never move the pod off the workload's nodes, or out of its sandbox."""
    defaults = defaults.as_defaults_for_a_copy()
    if template["spec"].get("runtimeClassName"):
        defaults = replace(defaults, runtime_class=None)
    if template["spec"].get("nodeSelector"):
        defaults = replace(defaults, node_selector={})
    return defaults


def _note_containers(original: Original, source: Object) -> None:
    others = []
    for kind, suffix in (("containers", ""), ("initContainers", " (init)")):
        for container in original.template["spec"].get(kind) or []:
            if container is not source:
                others.append(container["name"] + suffix)
    left_out = f"; left out: {', '.join(others)}" if others else ""
    console.note(f"copied container {source['name']} of {original.reference}{left_out}")


def _pick(source: Object, fields: tuple[str, ...]) -> Object:
    return {field: copy.deepcopy(source[field]) for field in fields if source.get(field) is not None}


def _copy_confinement(pod: Object, template: Object, source: Object, flags: PodOptions) -> None:
    """The user, and each setting in which the workload is stricter than our default pod."""
    container = pod["spec"]["containers"][0]
    settings = {field: effective(template, source, field) for field in _IDENTITY_FIELDS}
    settings["readOnlyRootFilesystem"] = dig(source, "securityContext", "readOnlyRootFilesystem") or None
    seccomp = effective(template, source, "seccompProfile")
    if dig(seccomp, "type") == "Localhost" and not flags.seccomp:
        settings["seccompProfile"] = seccomp
    apparmor = effective(template, source, "appArmorProfile")
    annotated = dig(template, "metadata", "annotations", APPARMOR_ANNOTATION + source["name"])
    # A container's annotation wins over the pod's field.
    if annotated and annotated != "unconfined":
        child(pod, "metadata", "annotations")[APPARMOR_ANNOTATION + container["name"]] = annotated
    elif dig(apparmor, "type") != "Unconfined":
        settings["appArmorProfile"] = apparmor
    for field, value in settings.items():
        if value is not None:
            child(container, "securityContext")[field] = copy.deepcopy(value)


def _copy_mounts(pod: Object, template: Object, source: Object, *, writable: bool, token: bool) -> None:
    volumes = {volume["name"]: copy.deepcopy(volume) for volume in template["spec"].get("volumes") or []}
    mounts = []
    for mount in copy.deepcopy(source.get("volumeMounts") or []):
        volume = volumes[mount["name"]]
        storage = storage_source(volume)
        lasting = storage is not None or "hostPath" in volume
        if mount["mountPath"] == _TOKEN_PATH or not (token or _remove_tokens(volume)):
            continue
        if lasting and "subPathExpr" in mount:
            console.note(f"{mount['mountPath']} is not mounted: its subPathExpr would make a folder on the volume")
            continue
        if storage is not None:
            storage["readOnly"] = storage.get("readOnly", False) or not writable
        if lasting and not writable:
            mount["readOnly"] = True
        mount.pop("mountPropagation", None)
        mounts.append(mount)
    if mounts:
        pod["spec"]["containers"][0]["volumeMounts"] = mounts
        pod["spec"]["volumes"] = [volumes[name] for name in dict.fromkeys(mount["name"] for mount in mounts)]


def _remove_tokens(volume: Object) -> bool:
    """Strip service-account tokens from a projected volume. False when nothing else was in it."""
    if "projected" not in volume:
        return True
    sources = [source for source in volume["projected"].get("sources") or [] if "serviceAccountToken" not in source]
    volume["projected"]["sources"] = sources
    return bool(sources)


def _keep_downward_values(pod: Object, original: Callable[[], Object], source: str, flags: PodOptions) -> None:
    """The downward API would give our pod's labels, annotations and resources. Write in those of the original pod.

    `original` is called only if a value is needed, since it may cost a request.
    """
    container = pod["spec"]["containers"][0]
    for variable in container.get("env", []):
        value = _downward_value(variable.get("valueFrom") or {}, original, source, flags)
        if value is not None:
            del variable["valueFrom"]
            variable["value"] = literal(value)
        elif dig(variable, "valueFrom", "resourceFieldRef"):
            variable["valueFrom"]["resourceFieldRef"]["containerName"] = container["name"]
    for number, file in enumerate(_downward_files(pod)):
        value = _downward_value(file, original, source, flags)
        if value is not None:
            # A file cannot be given a value directly, but it can be given that of an annotation.
            key = f"{_FILE_ANNOTATION}{number}"
            child(pod, "metadata", "annotations")[key] = value
            file.pop("resourceFieldRef", None)
            file["fieldRef"] = {"fieldPath": f"metadata.annotations['{key}']"}
        elif "resourceFieldRef" in file:
            file["resourceFieldRef"]["containerName"] = container["name"]


def _downward_files(pod: Object) -> Iterator[Object]:
    for volume in pod["spec"].get("volumes", []):
        for source in dig(volume, "projected", "sources") or [volume]:
            yield from dig(source, "downwardAPI", "items") or []


def _downward_value(reference: Object, original: Callable[[], Object], source: str, flags: PodOptions) -> str | None:
    """None where the kubelet is to fill it in: the pod's name and address, a node's capacity, or what a flag sets."""
    if "resourceFieldRef" in reference:
        return _resource_value(reference["resourceFieldRef"], original(), source, flags)
    path = _METADATA_PATH.fullmatch(dig(reference, "fieldRef", "fieldPath") or "")
    if not path:
        return None
    kind, key = path.groups()
    from_flags = flags.labels if kind == "labels" else flags.annotations
    entries = (dig(original(), "metadata", kind) or {}) | from_flags
    return str(entries.get(key, "")) if key else _as_downward_file(entries)


def _as_downward_file(entries: Mapping[str, str]) -> str:
    """As the kubelet writes all labels or annotations: sorted, with each value as Go's %q quotes it."""
    return "\n".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in sorted(entries.items()))


def _resource_value(reference: Object, original: Object, source: str, flags: PodOptions) -> str | None:
    side, _, resource = reference["resource"].partition(".")
    name = reference.get("containerName") or source
    from_flag = {"cpu": flags.cpu, "memory": flags.memory}.get(resource)
    if name == source and from_flag and (from_flag.limit if side == "limits" else from_flag.request):
        return None
    resources = dig(find_container(original, name), "resources")
    # A request that is not given is the limit.
    amount = parse_quantity(dig(resources, side, resource) or dig(resources, "limits", resource))
    if amount is None:
        return "0" if side == "requests" else None
    return str(math.ceil(amount / (parse_quantity(reference.get("divisor")) or 1)))
