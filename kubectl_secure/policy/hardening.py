"""The default securityContext: Pod Security `restricted`, and no more than that.

Both levels are set, because some policies read only the pod's and others only the container's. `procMount` is
never set, and the root filesystem stays writable until a policy objects.
"""

import copy

from kubectl_secure.policy.pods import Object, child, containers, effective

NONROOT_ID = 65532


def harden(pod: Object, main: Object, default_uid: int | None) -> None:
    """Fill in what the pod leaves unsaid. With no `default_uid`, a container that names no user keeps its image's."""
    for container in containers(pod):
        harden_container(pod, container, default_uid)
    shared, own = child(pod, "spec", "securityContext"), main["securityContext"]
    if all(effective(pod, container, "runAsNonRoot") for container in containers(pod)):
        shared.setdefault("runAsNonRoot", True)
    shared.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    # Both or neither: a pod-level group alone passes the dry-run, and then containerd refuses the sandbox.
    everyone_has_a_user = all("runAsUser" in container["securityContext"] for container in containers(pod))
    if everyone_has_a_user and "runAsGroup" in own:
        shared.setdefault("runAsUser", own["runAsUser"])
        shared.setdefault("runAsGroup", own["runAsGroup"])
    pod["spec"].setdefault("automountServiceAccountToken", False)


def harden_container(pod: Object, container: Object, default_uid: int | None) -> None:
    context = child(container, "securityContext")
    for field in ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile"):
        if (value := effective(pod, container, field)) is not None:
            context[field] = copy.deepcopy(value)
    if default_uid is not None and context.get("runAsNonRoot") is not False:
        context.setdefault("runAsGroup", context.setdefault("runAsUser", default_uid))
    if context.get("runAsUser") != 0:
        context.setdefault("runAsNonRoot", True)
    context.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    # The API server refuses a privileged container that also forbids escalation.
    if not context.setdefault("privileged", False):
        context.setdefault("allowPrivilegeEscalation", False)
        child(context, "capabilities").setdefault("drop", ["ALL"])
