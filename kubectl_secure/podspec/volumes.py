"""Keep a pod from changing the files on a volume merely by starting.

Given an fsGroup, the kubelet regroups and chmods every file of each writable volume, for good.
"""

from kubectl_secure.errors import Refused
from kubectl_secure.objects.fields import Object, child, dig
from kubectl_secure.podspec.request import claim_name

# The volume types that hold lasting data and have a `readOnly` of their own.
STORAGE = (
    *("persistentVolumeClaim", "csi", "nfs", "iscsi", "fc", "rbd", "cephfs", "glusterfs", "cinder", "quobyte"),
    *("awsElasticBlockStore", "azureDisk", "azureFile", "gcePersistentDisk", "flexVolume", "portworxVolume"),
    *("scaleIO", "storageos"),
)


def storage_source(volume: Object) -> Object | None:
    return next((volume[kind] for kind in STORAGE if volume.get(kind) is not None), None)


def writable_storage(pod: Object) -> list[str]:
    volumes = dig(pod, "spec", "volumes") or []
    writable = (volume for volume in volumes if (source := storage_source(volume)) and not source.get("readOnly"))
    return [claim_name(volume) or volume["name"] for volume in writable]


def has_lasting_mounts(pod: Object) -> bool:
    return any(storage_source(volume) or "hostPath" in volume for volume in dig(pod, "spec", "volumes") or [])


def join_instead_of_regrouping(pod: Object) -> None:
    """Swap the fsGroup for a supplemental group: the same access to the files, and no change to them."""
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
