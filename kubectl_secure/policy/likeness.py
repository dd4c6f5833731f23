"""`shell --like`: take from a workload what makes its surroundings, and nothing that would make us one of its pods."""

import copy

from kubectl_secure.policy.pods import Object, child, effective
from kubectl_secure.policy.volumes import storage_source

_POD_FIELDS = (
    *("serviceAccountName", "imagePullSecrets", "tolerations", "nodeSelector", "runtimeClassName"),
    *("dnsConfig", "hostAliases", "enableServiceLinks"),
)
_GROUP_FIELDS = ("fsGroup", "fsGroupChangePolicy", "supplementalGroups")
_CONTAINER_FIELDS = ("image", "imagePullPolicy", "env", "envFrom", "workingDir")
_IDENTITY_FIELDS = ("runAsUser", "runAsGroup", "seLinuxOptions")
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def imitate(pod: Object, template: Object, source: Object, *, writable: bool, token: bool) -> list[str]:
    """Copy into `pod` from one container of the template. Returns a line for each mount that was left out."""
    spec, container = pod["spec"], pod["spec"]["containers"][0]
    spec |= _pick(template["spec"], _POD_FIELDS)
    container |= _pick(source, _CONTAINER_FIELDS)
    if groups := _pick(template["spec"].get("securityContext") or {}, _GROUP_FIELDS):
        spec["securityContext"] = groups
    for field in _IDENTITY_FIELDS:
        if (value := effective(template, source, field)) is not None:
            child(container, "securityContext")[field] = copy.deepcopy(value)

    volumes = {volume["name"]: copy.deepcopy(volume) for volume in template["spec"].get("volumes") or []}
    mounts, left_out = [], []
    for mount in copy.deepcopy(source.get("volumeMounts") or []):
        volume = volumes[mount["name"]]
        storage = storage_source(volume)
        lasting = storage is not None or "hostPath" in volume
        if mount["mountPath"] == _TOKEN_PATH or not (token or _without_tokens(volume)):
            continue
        if lasting and "subPathExpr" in mount:
            left_out.append(f"{mount['mountPath']} is not mounted: its subPathExpr would make a folder on the volume")
            continue
        if storage is not None:
            storage["readOnly"] = storage.get("readOnly", False) or not writable
        if lasting and not writable:
            mount["readOnly"] = True
        mount.pop("mountPropagation", None)
        mounts.append(mount)
    if mounts:
        container["volumeMounts"] = mounts
        spec["volumes"] = [volumes[name] for name in dict.fromkeys(mount["name"] for mount in mounts)]
    _point_at(spec, container["name"])
    return left_out


def _pick(source: Object, fields: tuple[str, ...]) -> Object:
    return {field: copy.deepcopy(source[field]) for field in fields if source.get(field) is not None}


def _without_tokens(volume: Object) -> bool:
    """Strip service-account tokens from a projected volume. False when nothing else was in it."""
    if "projected" not in volume:
        return True
    sources = [source for source in volume["projected"].get("sources") or [] if "serviceAccountToken" not in source]
    volume["projected"]["sources"] = sources
    return bool(sources)


def _point_at(value: object, name: str) -> None:
    """The downward API names containers, and ours has another name."""
    if isinstance(value, dict):
        if "resourceFieldRef" in value:
            value["resourceFieldRef"]["containerName"] = name
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _point_at(item, name)
