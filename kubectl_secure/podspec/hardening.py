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
    pod_context = child(pod, "spec", "securityContext")
    main_context = main["securityContext"]
    if all(effective(pod, container, "runAsNonRoot") for container in containers(pod)):
        pod_context.setdefault("runAsNonRoot", True)
    if seccomp:
        profile = {"type": "RuntimeDefault"}
        if dig(main_context, "seccompProfile", "type") == "Localhost":
            profile = copy.deepcopy(main_context["seccompProfile"])
        pod_context.setdefault("seccompProfile", profile)
    # Both or neither: a pod-level group alone passes the dry-run, and then containerd refuses the sandbox.
    everyone_has_a_user = all("runAsUser" in container["securityContext"] for container in containers(pod))
    if everyone_has_a_user and "runAsGroup" in main_context:
        pod_context.setdefault("runAsUser", main_context["runAsUser"])
        pod_context.setdefault("runAsGroup", main_context["runAsGroup"])
    pod["spec"].setdefault("automountServiceAccountToken", False)


def harden_container(pod: Object, container: Object, default_uid: int | None, *, seccomp: bool = True) -> None:
    context = child(container, "securityContext")
    for field in ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile"):
        value = effective(pod, container, field)
        if value is not None:
            context[field] = copy.deepcopy(value)
    if default_uid is not None and context.get("runAsNonRoot") is not False:
        context.setdefault("runAsUser", default_uid)
        context.setdefault("runAsGroup", context["runAsUser"])
    if context.get("runAsUser") != 0:
        context.setdefault("runAsNonRoot", True)
    if seccomp:
        context.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    context.setdefault("privileged", False)
    # The API server refuses a privileged container that also forbids escalation.
    if not context["privileged"]:
        context.setdefault("allowPrivilegeEscalation", False)
        child(context, "capabilities").setdefault("drop", ["ALL"])


def confinement(pod: Object, name: str) -> set[str]:
    """Which of a non-root user, a non-root group and a seccomp profile the container has."""
    container = find_container(pod, name) or {}
    found = {field for field in ("runAsUser", "runAsGroup") if effective(pod, container, field)}
    profile = dig(effective(pod, container, "seccompProfile"), "type")
    # Up to 1.24, PodSecurityPolicy fills in the annotation and not the field.
    profile = profile or dig(pod, "metadata", "annotations", SECCOMP_ANNOTATION)
    if str(profile).lower() not in ("none", "unconfined"):
        found.add("seccompProfile")
    return found
