"""The default securityContext: Pod Security `restricted`, and no more than that.

Both levels are set, because some policies read only the pod's and others only the container's. `procMount` is
never set, and the root filesystem stays writable until a policy objects.
"""

import copy

from kubectl_secure.objects.fields import SECCOMP_ANNOTATION, Object, child, containers, dig, effective, find_container

NONROOT_ID = 65532


def harden(pod: Object, main: Object, default_uid: int | None, *, seccomp: bool = True) -> None:
    """Fill in what the pod leaves unsaid. With no `default_uid`, a container that names no user keeps its image's."""
    for container in containers(pod):
        harden_container(pod, container, default_uid, seccomp=seccomp)
    shared, own = child(pod, "spec", "securityContext"), main["securityContext"]
    if all(effective(pod, container, "runAsNonRoot") for container in containers(pod)):
        shared.setdefault("runAsNonRoot", True)
    if seccomp:
        confining = own["seccompProfile"] if dig(own, "seccompProfile", "type") == "Localhost" else None
        shared.setdefault("seccompProfile", copy.deepcopy(confining or {"type": "RuntimeDefault"}))
    # Both or neither: a pod-level group alone passes the dry-run, and then containerd refuses the sandbox.
    everyone_has_a_user = all("runAsUser" in container["securityContext"] for container in containers(pod))
    if everyone_has_a_user and "runAsGroup" in own:
        shared.setdefault("runAsUser", own["runAsUser"])
        shared.setdefault("runAsGroup", own["runAsGroup"])
    pod["spec"].setdefault("automountServiceAccountToken", False)


def harden_container(pod: Object, container: Object, default_uid: int | None, *, seccomp: bool = True) -> None:
    context = child(container, "securityContext")
    for field in ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile"):
        if (value := effective(pod, container, field)) is not None:
            context[field] = copy.deepcopy(value)
    if default_uid is not None and context.get("runAsNonRoot") is not False:
        context.setdefault("runAsGroup", context.setdefault("runAsUser", default_uid))
    if context.get("runAsUser") != 0:
        context.setdefault("runAsNonRoot", True)
    if seccomp:
        context.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    # The API server refuses a privileged container that also forbids escalation.
    if not context.setdefault("privileged", False):
        context.setdefault("allowPrivilegeEscalation", False)
        child(context, "capabilities").setdefault("drop", ["ALL"])


def lost_confinement(before: Object, after: Object, name: str) -> bool:
    """Whether a user, group or seccomp profile that was left to the server is missing from the pod that it returned."""

    def settings(pod: Object) -> list[object]:
        container = find_container(pod, name) or {}
        # Up to 1.24, PodSecurityPolicy fills in the annotation and not the field.
        annotated = dig(pod, "metadata", "annotations", SECCOMP_ANNOTATION)
        profile = str(dig(effective(pod, container, "seccompProfile"), "type") or annotated).lower()
        ids = [effective(pod, container, field) for field in ("runAsUser", "runAsGroup")]
        return [*ids, profile not in ("none", "unconfined")]

    return any(had and not has for had, has in zip(settings(before), settings(after), strict=True))
