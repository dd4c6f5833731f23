"""The ephemeral container that `exec --image` adds to someone else's pod."""

import copy
import re
from typing import NamedTuple

from kubectl_secure.objects.fields import Object, child, container_status, dig, effective, find_container
from kubectl_secure.podspec.draft import Draft, give_home
from kubectl_secure.podspec.hardening import NONROOT_ID, harden_container
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.request import apply_options, bare_pod


class Identity(NamedTuple):
    """None is what is not known."""

    uid: int | None = None
    gid: int | None = None


def declared_identity(pod: Object, name: str) -> Identity:
    """Only newer runtimes report the user in the status, where it includes what the image chose."""
    if user := dig(container_status(pod, name), "user", "linux"):
        return Identity(user["uid"], user["gid"])
    container = find_container(pod, name) or {}
    return Identity(effective(pod, container, "runAsUser"), effective(pod, container, "runAsGroup"))


def read_identity(text: str) -> Identity | None:
    """From what `id` prints, or from /proc/PID/status."""
    found = re.search(r"\buid[=:]\s*([0-9]{1,10})\b.*?\bgid[=:]\s*([0-9]{1,10})\b", text, re.IGNORECASE | re.DOTALL)
    return Identity(int(found[1]), int(found[2])) if found else None


def has_own_processes(pod: Object) -> bool:
    """Only then is process 1 the target container's."""
    return not (pod["spec"].get("shareProcessNamespace") or pod["spec"].get("hostPID"))


def ephemeral_draft(pod: Object, target: str, name: str, options: PodOptions, identity: Identity) -> Draft:
    alone = bare_pod(name, None, name)
    apply_options(alone, options)
    asked = alone["spec"]["containers"][0]
    container = copy.deepcopy(asked) | {"targetContainerName": target}

    context = child(container, "securityContext")
    uid = context.setdefault("runAsUser", NONROOT_ID if identity.uid is None else identity.uid)
    same_user = identity.uid in (uid, None)
    if same_user and identity.gid is not None:
        context.setdefault("runAsGroup", identity.gid)
    # Root under the pod's own runAsNonRoot would pass the dry-run, and then never start and never go away.
    if uid != 0 or dig(pod, "spec", "securityContext", "runAsNonRoot"):
        context["runAsNonRoot"] = uid != 0
    harden_container(pod, container, None)
    # Where the target names a user and no group, the runtime chooses ours as it did the target's.
    if uid != identity.uid:
        context.setdefault("runAsGroup", uid)
    draft = Draft(_with(pod, asked), _with(pod, container), name, "debug")
    give_home(draft)
    return draft


def _with(pod: Object, container: Object) -> Object:
    result: Object = {"apiVersion": "v1", "kind": "Pod"} | copy.deepcopy(pod)
    result["spec"].setdefault("ephemeralContainers", []).append(container)
    return result


def way_to_files(ours: Identity, theirs: Identity) -> str:
    """Why /proc/1/root is closed to us, and the flags that would open it."""
    closed = "/proc/1/root, which holds the target's files, is closed to this container"
    if ours != theirs:
        flags = f"--uid {theirs.uid} --gid {theirs.gid}"
        return f"{closed}: it runs as {ours.uid}:{ours.gid}, and needs {flags} where policy allows"
    return f"{closed}: the target has privileges that it lacks, which takes --uid 0 --cap-add SYS_PTRACE"
