"""Whether a violation is about something that a repair may not change: the user's choice, or another container."""

import re

from kubectl_secure.objects.fields import containers, dig, find_container
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.prose import container_names, keys, resource_fields
from kubectl_secure.refusals.topics import CONTAINER, Topic
from kubectl_secure.refusals.violation import Violation


def other_containers_at_fault(violation: Violation, draft: Draft) -> list[str]:
    """The containers that a violation names, if none of them is ours to change."""
    ours = {draft.container} if draft.purpose == "debug" else {each["name"] for each in containers(draft.pod)}
    named = container_names(violation)
    for path in violation.paths if violation.engine not in ("quota", "limitrange") else ():
        if place := re.match(r"/spec/(\w*ontainers)/(\d+)", path):
            name = dig(draft.pod, "spec", place[1], int(place[2]), "name")
            named.append(name or f"{place[1]}[{place[2]}]")
    # Some rules give the pod's name where others give the container's.
    named = [name for name in named if name != draft.name or find_container(draft.pod, name)]
    return [] if ours & set(named) else list(dict.fromkeys(named))


def was_asked(topic: Topic, draft: Draft, violation: Violation | None = None) -> bool:
    """Whether the user set, by flag, config, --like or --overrides, a field that this topic is about."""
    if topic.name in ("uid", "nonroot"):
        uid = _asked(draft, f"{CONTAINER}/securityContext/runAsUser")
        return draft.image_user or uid == 0 or (uid is not None and topic.name == "uid")
    if topic.name == "seccomp" and draft.without_seccomp:
        return True
    fields = topic.fields
    if topic.name == "resources" and violation:
        fields = tuple(f"{fields[0]}/{field.replace('.', '/')}" for field in resource_fields(violation))
    return any((value := _asked(draft, field)) is not None and value is not False for field in fields)


def asked_entries(topic: Topic, draft: Draft, violation: Violation) -> list[str]:
    """The user's own labels, annotations or variables that the violation names."""
    if topic.name == "env":
        words = set(re.findall(r"[\w.-]*\w", violation.message))
        return [variable["name"] for variable in draft.asked_main.get("env") or [] if variable.get("name") in words]
    return [key for key in keys(violation, topic.name) if key in (dig(draft.asked, "metadata", topic.name) or {})]


def _asked(draft: Draft, pointer: str) -> object:
    own = _at(draft.asked_main, pointer.removeprefix(CONTAINER)) if pointer.startswith(CONTAINER) else None
    # The pod of an ephemeral container already exists, so its fields are not ones that the user asked for.
    if own is not None or draft.purpose == "debug":
        return own
    return _at(draft.asked, pointer.replace(f"{CONTAINER}/securityContext", "/spec/securityContext"))


def _at(value: object, pointer: str) -> object:
    before, star, after = pointer.partition("/*")
    found = dig(value, *before.split("/")[1:])
    if star:
        return next((hit for item in found or [] if (hit := _at(item, after)) is not None), None)
    return found
