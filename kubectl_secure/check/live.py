"""Find the workloads of a live cluster: each once, under the owner that someone would edit."""

from dataclasses import dataclass, field

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Unavailable
from kubectl_secure.objects.fields import containers, dig
from kubectl_secure.objects.workload import KINDS, Workload

# Owners before what they own.
_ORDER = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "ReplicationController", "ReplicaSet", "Job", "Pod")


@dataclass
class Sweep:
    workloads: list[Workload] = field(default_factory=list)
    # By a workload's UID, its newest pod: the template as admission really left it.
    samples: dict[str, Object] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)


def sweep(client: Client, namespace: str | None) -> Sweep:
    found = Sweep()
    top: dict[str, str] = {}  # From an object's UID to that of the workload that stands for it.
    for kind in _ORDER:
        api, plural, _ = KINDS[kind]
        try:
            for item in client.items(api_path(plural, namespace, api=api)):
                _take(found, top, item | {"apiVersion": api, "kind": kind})
        except ApiError as error:
            if error.code != 403:
                raise
            found.unreadable.append(plural)
    found.workloads.sort(key=lambda workload: (workload.namespace, workload.kind, workload.name))
    return found


def _take(found: Sweep, top: dict[str, str], item: Object) -> None:
    metadata, status = item["metadata"], item.pop("status", {})
    metadata.pop("managedFields", None)
    owner: Object = next((each for each in metadata.get("ownerReferences", []) if each.get("controller")), {})
    # A static pod passes no admission, and what has ended will not be made again.
    if owner.get("kind") == "Node" or status.get("phase") in ("Succeeded", "Failed") or _job_has_ended(status):
        return
    # An operator's pods with the same privileges are one workload, for which the first stands.
    alike = f"{owner['uid']} {_privileges(item)}" if owner and item["kind"] == "Pod" else ""
    if not (stands_for := top.get(owner.get("uid", "")) or top.get(alike)):
        stands_for = metadata["uid"]
        found.workloads.append(Workload(item))
        if alike:
            top[alike] = stands_for
    if item["kind"] != "Pod":
        top[metadata["uid"]] = stands_for
    elif metadata["creationTimestamp"] >= (dig(found.samples.get(stands_for), "metadata", "creationTimestamp") or ""):
        found.samples[stands_for] = item


def _job_has_ended(status: Object) -> bool:
    conditions = status.get("conditions") or []
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)


def _privileges(pod: Object) -> object:
    spec = pod["spec"]
    own = [[each.get(key) for key in ("image", "securityContext", "ports")] for each in containers(pod)]
    shared = [spec.get(key) for key in ("securityContext", "hostNetwork", "hostPID", "hostIPC")]
    return own, shared, [sorted(volume) for volume in spec.get("volumes") or []]


def require_namespace(client: Client, name: str) -> None:
    try:
        client.namespace(name)
    except ApiError as error:
        raise Unavailable(f"not verified: {error.message}") from error
