"""The pod that a workload's controller would make. It is for a dry-run only, and is never created."""

import copy
import re

from kubectl_secure.objects.embedded import has_image, without_custom_fields
from kubectl_secure.objects.fields import PROBES, Object, child, containers, dig
from kubectl_secure.objects.kinds import WORKLOAD_KINDS, WorkloadKind
from kubectl_secure.objects.shapes import list_or_empty
from kubectl_secure.objects.workload import Workload

# Placeholders for what only a controller or an operator knows.
_PLACEHOLDER_UID = "00000000-0000-0000-0000-000000000000"
_PLACEHOLDER_REVISION = "5d8f7c6b9"
_PLACEHOLDER_IMAGE = "registry.invalid/unknown:1"
_PLACEHOLDER_PORT = 8080

# Leaves room for a revision and a random suffix within the 63 characters of a label's value.
_MAX_NAME_PREFIX = 40
_CONTAINER_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_METADATA_SET_BY_SERVER = (
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "generation",
    "managedFields",
    "selfLink",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
# What admission, the scheduler and `kubectl debug` add to a pod's spec once it has been asked for.
_SPEC_SET_AFTER_CREATION = ("ephemeralContainers", "priority", "preemptionPolicy", "overhead", "nodeName")
# The taints that every DaemonSet's pod tolerates: AddOrUpdateDaemonPodTolerations, in pkg/controller/daemon/util.
_DAEMON_SET_TAINTS = {
    "node.kubernetes.io/not-ready": "NoExecute",
    "node.kubernetes.io/unreachable": "NoExecute",
    "node.kubernetes.io/disk-pressure": "NoSchedule",
    "node.kubernetes.io/memory-pressure": "NoSchedule",
    "node.kubernetes.io/pid-pressure": "NoSchedule",
    "node.kubernetes.io/unschedulable": "NoSchedule",
}


def pod_template(workload: Object) -> Object:
    """A copy of the template. A StatefulSet's is that of its first pod, with that pod's PVCs."""
    template: Object = copy.deepcopy(Workload(workload).template)
    claims = dig(workload, "spec", "volumeClaimTemplates")
    if claims:
        pod_name = f"{dig(workload, 'metadata', 'name')}-{_first_ordinal(workload)}"
        volumes = {dig(volume, "name"): volume for volume in dig(template, "spec", "volumes") or []}
        for claim in claims:
            name = dig(claim, "metadata", "name")
            volumes[name] = _claim_volume(name, pod_name)
        child(template, "spec")["volumes"] = list(volumes.values())
    return template


def as_new(manifest: Object, namespace: str, *, rename: bool = False) -> Object:
    """Without what the server wrote, so that a live or exported object can be sent as a new one.

    With `rename`, the server generates its name, so that it cannot conflict with the object that exists.
    """
    old_metadata = manifest.get("metadata") or {}
    metadata = {key: value for key, value in old_metadata.items() if key not in _METADATA_SET_BY_SERVER}
    metadata["namespace"] = namespace
    if rename and isinstance(metadata.get("name"), str) and metadata["name"]:
        metadata["generateName"] = metadata.pop("name")[:_MAX_NAME_PREFIX] + "-"
    new = {key: value for key, value in manifest.items() if key != "status"}
    new["metadata"] = metadata
    return new


def pod_of(workload: Object, namespace: str) -> Object:
    """The pod of an object of one of WORKLOAD_KINDS. It has an owner, so that a rule against bare pods passes it."""
    pod = as_new({"apiVersion": "v1", "kind": "Pod", **pod_template(workload)}, namespace, rename=True)
    uid = dig(workload, "metadata", "uid")
    if workload["kind"] == "Pod":
        if uid:
            for key in _SPEC_SET_AFTER_CREATION:
                pod["spec"].pop(key, None)
        return pod

    kind = WORKLOAD_KINDS[workload["kind"]]
    owner_name = _name_prefix(Workload(workload))
    if kind.creates:
        owner_name += f"-{_PLACEHOLDER_REVISION}"
    owner_uid = uid or _PLACEHOLDER_UID
    metadata = pod["metadata"]
    metadata["generateName"] = f"{owner_name}-"
    if kind.runs_pods:
        owner = WORKLOAD_KINDS[kind.pod_owner]
        metadata["ownerReferences"] = [_controller_reference(owner.api_version, owner.name, owner_name, owner_uid)]
    # A label that is in the template stays. The server puts a Job's labels there, with the Job's real name and UID.
    labels = child(metadata, "labels")
    for key, value in _controller_labels(workload, kind, owner_name, owner_uid).items():
        labels.setdefault(key, value)
    if kind.name == "DaemonSet":
        _tolerate_node_conditions(child(pod, "spec"))
    return pod


def _controller_labels(workload: Object, kind: WorkloadKind, owner_name: str, owner_uid: str) -> dict[str, str]:
    # Kubernetes generates no labels for a Job that brings its own selector.
    if dig(workload, *kind.template_path[:-1], "manualSelector"):
        return {}
    ordinal = _first_ordinal(workload)
    return kind.labels_of_pod(owner=owner_name, uid=owner_uid, revision=_PLACEHOLDER_REVISION, ordinal=ordinal)


def _tolerate_node_conditions(spec: Object) -> None:
    tolerations = list(spec.get("tolerations") or [])
    for key, effect in _DAEMON_SET_TAINTS.items():
        tolerations.append({"key": key, "operator": "Exists", "effect": effect})
    spec["tolerations"] = tolerations


def embedded_pod(workload: Workload, namespace: str) -> Object:
    """The pod of a custom resource, with placeholders for what its operator adds: names, images, ports and PVCs."""
    template = copy.deepcopy(workload.template)
    spec = without_custom_fields(template["spec"])
    spec["containers"] = spec.get("containers") or [{}]
    name = _name_prefix(workload) or "unnamed"
    owner = _controller_reference(workload.manifest["apiVersion"], workload.kind, name, _PLACEHOLDER_UID)
    metadata = {
        "generateName": f"{name}-",
        "namespace": namespace,
        "labels": dig(template, "metadata", "labels") or {},
        "annotations": dig(template, "metadata", "annotations") or {},
        "ownerReferences": [owner],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    volume_names = workload.claim_template_names
    for index, container in enumerate(containers(pod)):
        _complete_container(workload, container, index)
        if workload.is_partial:
            volume_names += [dig(mount, "name") for mount in list_or_empty(container.get("volumeMounts"))]
    _add_missing_volumes(spec, volume_names, f"{name}-0")
    return pod


def _complete_container(workload: Workload, container: Object, index: int) -> None:
    name = container.get("name")
    # A fragment's container is named after a key of the custom resource, which may not be a valid name.
    if not name or (workload.is_fragment and not _CONTAINER_NAME.fullmatch(str(name))):
        container["name"] = f"container-{index}"
    if not has_image(container):
        container["image"] = _PLACEHOLDER_IMAGE
    if not workload.is_standard_embedded_template:
        _give_probes_a_port(container)


def _give_probes_a_port(container: Object) -> None:
    """An operator may point a probe with no port at the container's, as Knative does."""
    for probe in PROBES:
        for handler_name in ("httpGet", "tcpSocket", "grpc"):
            handler = dig(container, probe, handler_name)
            if isinstance(handler, dict) and not handler.get("port"):
                handler["port"] = dig(container, "ports", 0, "containerPort") or _PLACEHOLDER_PORT


def _add_missing_volumes(spec: Object, names: list[str], pod_name: str) -> None:
    volumes = spec.get("volumes") or []
    if not isinstance(volumes, list):
        return  # The server will report it.
    for name in names:
        if all(dig(volume, "name") != name for volume in volumes):
            volumes.append(_claim_volume(name, pod_name))
            spec["volumes"] = volumes


def _claim_volume(name: str, pod_name: str) -> Object:
    return {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod_name}"}}


def _controller_reference(api_version: str, kind: str, name: str, uid: str) -> Object:
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}


def _name_prefix(workload: Workload) -> str:
    """The start of the workload's name. It also goes into labels, whose values cannot end in `-` or `.`."""
    return workload.name[:_MAX_NAME_PREFIX].rstrip("-.")


def _first_ordinal(workload: Object) -> int:
    return dig(workload, "spec", "ordinals", "start") or 0
