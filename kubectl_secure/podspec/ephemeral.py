"""The ephemeral container that `exec --image` adds to someone else's pod."""

import copy
import re
from typing import NamedTuple

from kubectl_secure.objects.fields import Object, child, container_status, dig, effective, find_container
from kubectl_secure.podspec.build import apply_options, bare_pod
from kubectl_secure.podspec.draft import Draft, give_home
from kubectl_secure.podspec.hardening import NONROOT_ID, harden_container
from kubectl_secure.podspec.options import PodOptions

_IDS = re.compile(r"\buid[=:]\s*([0-9]{1,10})\b.*?\bgid[=:]\s*([0-9]{1,10})\b", re.IGNORECASE | re.DOTALL)


class UserAndGroup(NamedTuple):
    """None stands for an ID that is not known."""

    uid: int | None = None
    gid: int | None = None


def declared_user(pod: Object, name: str) -> UserAndGroup:
    """Only newer runtimes report the user in the status, where it includes what the image chose."""
    reported = dig(container_status(pod, name), "user", "linux")
    if reported:
        return UserAndGroup(reported["uid"], reported["gid"])
    container = find_container(pod, name) or {}
    return UserAndGroup(effective(pod, container, "runAsUser"), effective(pod, container, "runAsGroup"))


def parse_user(text: str) -> UserAndGroup | None:
    """From what `id` prints, or from /proc/PID/status."""
    found = _IDS.search(text)
    return UserAndGroup(int(found[1]), int(found[2])) if found else None


def ephemeral_draft(pod: Object, target: str, name: str, options: PodOptions, target_user: UserAndGroup) -> Draft:
    """The pod with our container added. It runs as the target's user unless the options name another."""
    alone = bare_pod(name, None, name)
    apply_options(alone, options)
    asked = alone["spec"]["containers"][0]
    container = copy.deepcopy(asked) | {"targetContainerName": target}

    context = child(container, "securityContext")
    context.setdefault("runAsUser", NONROOT_ID if target_user.uid is None else target_user.uid)
    uid = context["runAsUser"]
    if target_user.uid in (uid, None) and target_user.gid is not None:
        context.setdefault("runAsGroup", target_user.gid)
    # Root under the pod's own runAsNonRoot would pass the dry-run, and then never start and never go away.
    if uid != 0 or dig(pod, "spec", "securityContext", "runAsNonRoot"):
        context["runAsNonRoot"] = uid != 0
    harden_container(pod, container, None)
    without_seccomp = options.seccomp == "none"
    if without_seccomp:
        # A profile of the pod's still applies, without our container stating it.
        del context["seccompProfile"]
    # Where the target names a user and no group, the runtime chooses ours as it did the target's.
    if uid != target_user.uid:
        context.setdefault("runAsGroup", uid)
    draft = Draft(
        _with_ephemeral(pod, asked), _with_ephemeral(pod, container), name, "debug", without_seccomp=without_seccomp
    )
    give_home(draft)
    return draft


def _with_ephemeral(pod: Object, container: Object) -> Object:
    result: Object = {"apiVersion": "v1", "kind": "Pod"} | copy.deepcopy(pod)
    result["spec"].setdefault("ephemeralContainers", []).append(container)
    return result
