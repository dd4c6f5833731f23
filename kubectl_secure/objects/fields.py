"""Ways into a pod that is held as plain data."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from kubectl_secure.errors import UsageError

Object = dict[str, Any]

HOST_NAMESPACES = ("hostNetwork", "hostPID", "hostIPC")
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
MAX_ID = 2**31 - 1
CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
SECCOMP_ANNOTATION = "seccomp.security.alpha.kubernetes.io/pod"
APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def dig(value: Any, *keys: str | int) -> Any:
    """The value at that path, or None where the path stops short."""
    for key in keys:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def child(parent: Object, *keys: str) -> Object:
    """The mapping at that path, made where it is missing or null."""
    for key in keys:
        if parent.get(key) is None:
            parent[key] = {}
        parent = parent[key]
    return parent


def containers(pod: Object) -> Iterator[Object]:
    for kind in CONTAINER_LISTS:
        yield from dig(pod, "spec", kind) or []


def find_container(pod: Object, name: str) -> Object | None:
    return next((container for container in containers(pod) if container.get("name") == name), None)


def choose_container(pod: Object, name: str | None) -> Object:
    """The one named, or else the one that kubectl would enter."""
    chosen = find_container(pod, name or dig(pod, "metadata", "annotations", DEFAULT_CONTAINER))
    if name and not chosen:
        raise UsageError(f"no container named {name!r}; choose from {', '.join(c['name'] for c in containers(pod))}")
    return chosen or next(containers(pod))


def container_status(pod: Object, name: str) -> Object:
    kinds = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
    return next((status for kind in kinds for status in dig(pod, "status", kind) or [] if status["name"] == name), {})


def effective(pod: Object, container: Object, field: str) -> Any:
    """A securityContext field as the kubelet sees it: the container's value, or else the pod's."""
    own = dig(container, "securityContext", field)
    return dig(pod, "spec", "securityContext", field) if own is None else own


def literal(text: str, expand: Collection[str] = ()) -> str:
    """Escape what the kubelet would rewrite in a command or variable, except `$(NAME)` for the names in `expand`."""
    return re.sub(r"\$(?=\$|\((?:([\w.-]+)\))?)", lambda match: "$" if match[1] in expand else "$$", text)
