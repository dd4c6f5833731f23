"""Mount volumes, and keep a pod from changing the files on them merely by starting.

Given an fsGroup, the kubelet changes the group and mode of every file on each writable volume, permanently.
"""

from kubectl_secure.errors import Refused
from kubectl_secure.objects.fields import Object, child, dig
from kubectl_secure.podspec.options import Mount

# The volume types that hold lasting data and have a `readOnly` of their own.
STORAGE = (
    "persistentVolumeClaim",
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "csi",
    "fc",
    "flexVolume",
    "gcePersistentDisk",
    "glusterfs",
    "iscsi",
    "nfs",
    "portworxVolume",
    "quobyte",
    "rbd",
    "scaleIO",
    "storageos",
)


def add_mount(spec: Object, container: Object, mount: Mount) -> None:
    """It replaces a mount that the container has at the same path."""
    volume = _volume_for(spec.setdefault("volumes", []), mount)
    by_path = {entry["mountPath"]: entry for entry in container.get("volumeMounts", [])}
    by_path[mount.path] = {"name": volume["name"], "mountPath": mount.path, "readOnly": mount.read_only}
    container["volumeMounts"] = list(by_path.values())


def _volume_for(volumes: list[Object], mount: Mount) -> Object:
    # The kubelet never finishes mounting one claim under two volume names.
    for volume in volumes:
        if mount.kind == "pvc" and claim_name(volume) == mount.source:
            volume["persistentVolumeClaim"]["readOnly"] &= mount.read_only
            return volume
    taken = {volume["name"] for volume in volumes}
    number = 0
    while f"mount-{number}" in taken:
        number += 1
    volumes.append({"name": f"mount-{number}"} | _volume_source(mount))
    return volumes[-1]


def _volume_source(mount: Mount) -> Object:
    if mount.kind == "pvc":
        # Only the claim's own readOnly keeps the kubelet from changing the files. That of the mount does not.
        return {"persistentVolumeClaim": {"claimName": mount.source, "readOnly": mount.read_only}}
    if mount.kind == "emptyDir":
        return {"emptyDir": {"sizeLimit": mount.source} if mount.source else {}}
    key = {"configMap": "name", "secret": "secretName", "hostPath": "path"}[mount.kind]
    return {mount.kind: {key: mount.source}}


def claim_name(volume: Object) -> str | None:
    name: str | None = volume.get("persistentVolumeClaim", {}).get("claimName")
    return name


def claim_names(pod: Object) -> set[str]:
    names = map(claim_name, pod["spec"].get("volumes") or [])
    return {name for name in names if name}


def storage_source(volume: Object) -> Object | None:
    return next((volume[kind] for kind in STORAGE if volume.get(kind) is not None), None)


def writable_storage(pod: Object) -> list[str]:
    """The name of each such claim, or of the volume where it is not a claim."""
    names = []
    for volume in dig(pod, "spec", "volumes") or []:
        source = storage_source(volume)
        if source and not source.get("readOnly"):
            names.append(claim_name(volume) or volume["name"])
    return names


def has_lasting_mounts(pod: Object) -> bool:
    return any(storage_source(volume) or "hostPath" in volume for volume in dig(pod, "spec", "volumes") or [])


def replace_fs_group_with_supplemental(pod: Object) -> None:
    """Beside writable storage only. A supplemental group gives the same access to the files, and changes none."""
    context = dig(pod, "spec", "securityContext") or {}
    if writable_storage(pod) and context.get("fsGroup") is not None:
        group = context.pop("fsGroup")
        context.pop("fsGroupChangePolicy", None)
        context["supplementalGroups"] = list(dict.fromkeys([*(context.get("supplementalGroups") or []), group]))


def refuse_unchosen_regrouping(admitted: Object, accepted_group: int | None) -> None:
    """Judge the pod that the server returned, because PodSecurityPolicy, SCC and webhooks add an fsGroup themselves."""
    group = dig(admitted, "spec", "securityContext", "fsGroup")
    names = writable_storage(admitted)
    if names and group is not None and group != accepted_group:
        raise Refused(
            f"the cluster's policy gives this pod fsGroup {group}, "
            f"which would change the group and mode of every file on {', '.join(names)}, for good",
            f"mount it read-only: --mount pvc:{names[0]}:ro, or --like without --writable",
            f"or accept the change with --fs-group {group}",
        )


def pin_to_node(pod: Object, node: str) -> None:
    """By affinity: `nodeName` would skip the scheduler, and policies ban it."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = child(pod, "spec", "affinity", "nodeAffinity")
    affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [term]})


def pinned_node(pod: Object) -> str | None:
    """The node that `pin_to_node` chose for a pod with a claim."""
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    node: str | None = dig(required, "nodeSelectorTerms", 0, "matchFields", 0, "values", 0)
    return node if claim_names(pod) else None
