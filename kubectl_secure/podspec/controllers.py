"""The pod that a workload's controller would make. It is for a dry-run only, and is never created."""

import copy
import re

from kubectl_secure.objects.embedded import has_image, is_partial, is_standard_template, without_custom_fields
from kubectl_secure.objects.fields import Object, child, containers, dig
from kubectl_secure.objects.workload import Workload

_NO_UID = "00000000-0000-0000-0000-000000000000"
_REVISION = "5d8f7c6b9"
_UNKNOWN_IMAGE = "registry.invalid/unknown:1"
_UNKNOWN_PORT = 8080
_CONTAINER_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
# These make their pods through another kind.
_THROUGH = {"Deployment": ("apps/v1", "ReplicaSet"), "CronJob": ("batch/v1", "Job")}
_SERVERS_METADATA = (
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "generation",
    "managedFields",
    "selfLink",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
# AddOrUpdateDaemonPodTolerations, in pkg/controller/daemon/util.
_DAEMON_TOLERATIONS = {
    **dict.fromkeys(("not-ready", "unreachable"), "NoExecute"),
    **dict.fromkeys(("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"), "NoSchedule"),
}


def pod_template(workload: Object) -> Object:
    """A copy. A StatefulSet's is that of its first pod, with that one's claims."""
    template: Object = copy.deepcopy(Workload(workload).template)
    suffix = f"{dig(workload, 'metadata', 'name')}-{dig(workload, 'spec', 'ordinals', 'start') or 0}"
    if claims := dig(workload, "spec", "volumeClaimTemplates"):
        volumes = {volume["name"]: volume for volume in dig(template, "spec", "volumes") or []}
        for claim in claims:
            name = claim["metadata"]["name"]
            volumes[name] = {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{suffix}"}}
        template["spec"]["volumes"] = list(volumes.values())
    return template


def as_new(manifest: Object, namespace: str, *, rename: bool = False) -> Object:
    """Without what the server wrote, so that a live or exported object can be sent as a new one."""
    metadata = {key: value for key, value in (manifest.get("metadata") or {}).items() if key not in _SERVERS_METADATA}
    metadata["namespace"] = namespace
    if rename and metadata.get("name"):
        metadata["generateName"] = f"{metadata.pop('name')[:40]}-"
    return {key: value for key, value in manifest.items() if key != "status"} | {"metadata": metadata}


def pod_of(workload: Object, namespace: str) -> Object:
    """It has an owner, so that a rule against bare pods does not misfire."""
    kind = workload["kind"]
    pod = as_new({"apiVersion": "v1", "kind": "Pod", **pod_template(workload)}, namespace, rename=True)
    if kind == "Pod":
        for key in ("ephemeralContainers", "priority", "preemptionPolicy", "overhead", "nodeName"):
            if dig(workload, "metadata", "uid"):  # It is live, so these were added after it was asked for.
                pod["spec"].pop(key, None)
        return pod
    name = Workload(workload).name.rstrip("-")[:40]
    api, owner_kind = _THROUGH.get(kind, (workload["apiVersion"], kind))
    owner = f"{name}-{_REVISION}" if kind in _THROUGH else name
    uid = dig(workload, "metadata", "uid") or _NO_UID
    pod["metadata"]["generateName"] = f"{owner}-"
    if kind != "PodTemplate":
        reference = {"apiVersion": api, "kind": owner_kind, "name": owner, "uid": uid, "controller": True}
        pod["metadata"]["ownerReferences"] = [reference]
    labels = {
        "Deployment": {"pod-template-hash": _REVISION},
        "StatefulSet": {"controller-revision-hash": _REVISION, "statefulset.kubernetes.io/pod-name": f"{name}-0"},
        "DaemonSet": {"controller-revision-hash": _REVISION},
        "CronJob": {"job-name": owner, "controller-uid": uid},
    }
    child(pod, "metadata", "labels").update(labels.get(kind, {}))
    if kind == "DaemonSet":
        added = [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
            for key, effect in _DAEMON_TOLERATIONS.items()
        ]
        pod["spec"]["tolerations"] = [*(pod["spec"].get("tolerations") or []), *added]
    return pod


def embedded_pod(workload: Workload, namespace: str) -> Object:
    """The pod of a custom resource, with placeholders for what its operator adds: names, images, ports, claims."""
    template = copy.deepcopy(workload.template)
    spec = without_custom_fields(template["spec"])
    spec["containers"] = spec.get("containers") or [{}]
    name = workload.name[:40].rstrip("-.") or "unnamed"
    owner = {"apiVersion": workload.manifest["apiVersion"], "kind": workload.kind, "name": name}
    metadata = {
        "generateName": f"{name}-",
        "namespace": namespace,
        "labels": dig(template, "metadata", "labels") or {},
        "annotations": dig(template, "metadata", "annotations") or {},
        "ownerReferences": [owner | {"uid": _NO_UID, "controller": True}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    claims = workload.claim_templates
    for index, container in enumerate(containers(pod)):
        made_up = workload.is_fragment and not _CONTAINER_NAME.fullmatch(str(container["name"]))
        if made_up or not container.get("name"):
            container["name"] = f"container-{index}"
        if not has_image(container):
            container["image"] = _UNKNOWN_IMAGE
        if not is_standard_template(workload):
            _give_probes_a_port(container)
        if is_partial(workload):
            claims += [dig(mount, "name") for mount in container.get("volumeMounts") or []]
    for claim in claims:
        volumes = spec.get("volumes") or []
        if all(dig(volume, "name") != claim for volume in volumes):
            spec["volumes"] = [*volumes, {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}-0"}}]
    return pod


def _give_probes_a_port(container: Object) -> None:
    """An operator may point a probe with no port at the container's, as Knative does."""
    for probe in ("livenessProbe", "readinessProbe", "startupProbe"):
        for kind in ("httpGet", "tcpSocket", "grpc"):
            handler = dig(container, probe, kind)
            if isinstance(handler, dict) and not handler.get("port"):
                handler["port"] = dig(container, "ports", 0, "containerPort") or _UNKNOWN_PORT
