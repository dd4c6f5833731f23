"""Pod settings that a custom resource states outside any pod template, arranged as a pod that can be judged."""

from typing import Any

from kubectl_secure.objects.api_fields import fields_of
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty

_HOST_NAMESPACES = ("hostNetwork", "hostPID", "hostIPC")
_MAY_NAME_A_HOST = ("ports", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle")


def has_pod_settings(value: Object) -> bool:
    """Whether it has a field of a pod or container that Pod Security reads."""
    if any(value.get(key) is True for key in _HOST_NAMESPACES):
        return True
    return bool(mapping_or_empty(value.get("securityContext")) or entries(value.get("volumes")) or _host_fields(value))


def fragment_spec(value: Object, name: str) -> Object:
    """A pod's spec with one container. The securityContext may be a pod's or a container's, and its fields tell."""
    context = mapping_or_empty(value.get("securityContext"))
    of_pod = known_fields(context, "V1PodSecurityContext")
    of_container = known_fields(context, "V1SecurityContext")
    if of_container.keys() <= of_pod.keys():
        of_container = {}
    container = {"name": value.get("name") or name, "securityContext": of_container, **_host_fields(value)}
    spec = _pod_fields(value)
    spec["securityContext"] = {key: item for key, item in of_pod.items() if key not in of_container}
    spec["containers"] = [container]
    return spec


def security_settings_only(spec: Object) -> Object:
    """A pod's spec without the fields that Pod Security does not read. Containers and volumes keep their places."""
    reduced = _pod_fields(spec) | {"securityContext": spec.get("securityContext")}
    for kind in ("initContainers", "containers"):
        reduced[kind] = [
            {key: container.get(key) for key in ("name", "image", "securityContext")} | _host_fields(container)
            for _, container in entries(spec.get(kind))
        ]
    return reduced


def known_fields(value: Object, model: str) -> Object:
    return {key: item for key, item in value.items() if key in fields_of(model)}


def _pod_fields(value: Object) -> Object:
    fields = {key: value[key] for key in (*_HOST_NAMESPACES, "hostUsers") if isinstance(value.get(key), bool)}
    if mapping_or_empty(value.get("os")).get("name") == "windows":
        fields["os"] = {"name": "windows"}
    # A resource may have volume types of its own, such as a virtual machine's disks.
    volumes = [known_fields(mapping_or_empty(volume), "V1Volume") for volume in list_or_empty(value.get("volumes"))]
    fields["volumes"] = [{"name": f"volume-{index}"} | volume for index, volume in enumerate(volumes)]
    return fields


def _host_fields(container: Object) -> Object:
    return {key: container[key] for key in _MAY_NAME_A_HOST if _names_a_host(container.get(key))}


def _names_a_host(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value.get("host") or value.get("hostPort")) or any(map(_names_a_host, value.values()))
    return any(map(_names_a_host, list_or_empty(value)))
