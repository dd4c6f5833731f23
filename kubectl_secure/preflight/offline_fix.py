"""The harmless edits that bring a workload as near to a Pod Security level as it can come, with no cluster."""

import dataclasses

from kubectl_secure.policy.finding import Edit
from kubectl_secure.policy.offline import judge
from kubectl_secure.policy.pod_security.levels import Level
from kubectl_secure.policy.pods import CONTAINER_LISTS, Object, dig, effective
from kubectl_secure.policy.workload import Workload

_POD_CONTEXT = ("spec", "securityContext")


def offline_edits(workload: Workload, level: Level, uid: int | None = None) -> list[Edit]:
    """One edit can uncover the need for another, so it is judged until nothing new is asked for."""
    made: list[Edit] = []
    while True:
        asked = [edit for finding in judge(workload, level).findings if finding.harmless for edit in finding.edits]
        fresh = [edit for edit in asked if edit not in made]
        if not fresh:
            break
        workload = workload.edited(fresh)
        made += fresh
    if uid is None or not (user := _user_edits(workload.template, uid)):
        return made
    return [dataclasses.replace(edit, caveat="") if edit.path[-1] == "runAsNonRoot" else edit for edit in made] + user


def _user_edits(pod: Object, uid: int) -> list[Edit]:
    lists = [dig(pod, "spec", kind) for kind in CONTAINER_LISTS]
    containers = [container for items in lists if isinstance(items, list) for container in items]
    userless = [container for container in containers if effective(pod, container, "runAsUser") is None]
    if not userless or dig(pod, "spec", "os", "name") == "windows":
        return []
    # A container that may still be root could need to be, and the pod's user would reach it too.
    if not all(effective(pod, container, "runAsNonRoot") is True for container in userless):
        return []
    edits = [Edit((*_POD_CONTEXT, "runAsUser"), uid)]
    # The pod's group would also reach a container that chose its own user.
    if len(userless) == len(containers) and dig(pod, *_POD_CONTEXT, "runAsGroup") is None:
        edits.append(Edit((*_POD_CONTEXT, "runAsGroup"), uid))
    return edits if isinstance(dig(pod, *_POD_CONTEXT), dict | None) else []
