"""`--overrides`. By default lists merge by name, so an override for one field leaves `-i` and `--env` alone."""

import json
import re
from dataclasses import dataclass
from typing import Any

from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import CONTAINER_LISTS, Object, dig

# Counting objects and lists bounds their nesting too.
MAX_COLLECTIONS = 300
# The patchMergeKey of each list that a generated pod can already hold.
_MERGE_KEYS = dict.fromkeys((*CONTAINER_LISTS, "env", "volumes", "imagePullSecrets"), "name")
_MERGE_KEYS |= {"volumeMounts": "mountPath", "ports": "containerPort"}
_POD_OBJECTS = (
    "metadata.labels",
    "metadata.annotations",
    "spec.securityContext",
    "spec.affinity",
    "spec.affinity.nodeAffinity",
)
# In a container or a volume.
_ENTRY_OBJECTS = ("securityContext", "securityContext.capabilities", "resources", "persistentVolumeClaim")


@dataclass(frozen=True)
class Overrides:
    patch: Any
    # strategic, merge or json.
    kind: str

    @property
    def pod_name(self) -> str | None:
        """The name that the patch states, for what must be known before the pod is built."""
        names = [dig(self.patch, "metadata", "name")]
        if isinstance(self.patch, list):
            names = [dig(step, "value") for step in self.patch if dig(step, "path") == "/metadata/name"]
        return names[-1] if names and isinstance(names[-1], str) else None


def parse_overrides(text: str) -> Any:
    if text.count("{") + text.count("[") > MAX_COLLECTIONS:
        raise ValueError(f"holds more than {MAX_COLLECTIONS} objects and lists; use kubectl apply for such a pod")
    try:
        patch = json.loads(text or "{}")
        json.dumps(patch, allow_nan=False, ensure_ascii=False).encode()  # Python reads NaN and lone surrogates too.
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from error
    if not isinstance(patch, dict | list):
        raise ValueError("must be a JSON object, or a list with --override-type=json")
    return patch


def sets_fs_group(patch: Any) -> bool:
    """As a key, or at the end of a JSON patch's path."""
    return bool(re.search(r'["/]fsGroup"', json.dumps(patch)))


def apply_overrides(pod: Object, patch: Any, kind: str) -> Object:
    needs_list = kind == "json"
    if patch != {} and isinstance(patch, list) != needs_list:
        raise UsageError("--overrides takes a list with --override-type=json, and an object otherwise")
    if kind == "json":
        result = _json_patch(pod, patch)
    else:
        result = _merge(pod, patch, _MERGE_KEYS if kind == "strategic" else {})
    result = _without_nulls(result)
    try:
        _check_shape(result)
    except InputError as error:
        raise UsageError(f"--overrides: {error.message}") from error
    return dict(result)


def _without_nulls(value: Any) -> Any:
    """To the server a null field is an absent one, so it must not pass for a choice that hardening leaves alone."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _json_patch(pod: Object, patch: Any) -> Any:
    import jsonpatch

    try:
        return jsonpatch.JsonPatch(patch).apply(pod)
    # jsonpatch raises TypeError for an operation that is not an object, or a path into a string.
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError) as error:
        raise UsageError(f"--overrides is not a JSON patch that fits the pod: {str(error)[:120]}") from error


def _merge(base: Any, patch: Any, keys: dict[str, str]) -> Any:
    """RFC 7386, except for the lists in `keys`."""
    if not isinstance(patch, dict):
        return patch
    keeps_base = isinstance(base, dict) and patch.get("$patch") != "replace"
    result = dict(base) if keeps_base else {}
    for name, value in patch.items():
        if value is None or dig(value, "$patch") == "delete":
            result.pop(name, None)
        elif name in keys and isinstance(value, list):
            result[name] = _merge_list(result.get(name) or [], value, name, keys)
        elif name != "$patch":
            result[name] = _merge(result.get(name), value, keys)
    return result


def _merge_list(base: list[Object], patch: list[Any], name: str, keys: dict[str, str]) -> list[Object]:
    key = keys[name]
    merged = {} if {"$patch": "replace"} in patch else {item[key]: item for item in base}
    for item in patch:
        if item == {"$patch": "replace"}:
            continue
        if not isinstance(dig(item, key), str | int):
            raise UsageError(f"--overrides: every entry of {name} needs a {key}, by which it is merged")
        if item.get("$patch") == "delete":
            merged.pop(item[key], None)
        else:
            merged[item[key]] = _merge(merged.get(item[key]), item, keys)
    return list(merged.values())


def _check_shape(pod: Any) -> None:
    """Only the parts that we go on to read. The server validates the rest."""
    if not dig(pod, "spec", "containers") or not shapes.text(dig(pod, "metadata", "name"), "metadata.name"):
        raise UsageError("--overrides must leave a pod that has a name and a container")
    if (pod.get("apiVersion"), pod.get("kind")) != ("v1", "Pod"):
        raise UsageError("--overrides must leave apiVersion v1 and kind Pod")
    _check_objects(pod, _POD_OBJECTS)
    shapes.sequence(dig(pod, "spec", "readinessGates"), "spec.readinessGates")
    for name in (*CONTAINER_LISTS, "volumes"):
        for entry in shapes.sequence(dig(pod, "spec", name), f"spec.{name}"):
            _check_name(entry, name)
            _check_objects(entry, _ENTRY_OBJECTS)
            shapes.sequence(dig(entry, "securityContext", "capabilities", "add"), "securityContext.capabilities.add")
            shapes.text(dig(entry, "persistentVolumeClaim", "claimName"), "persistentVolumeClaim.claimName")
            for variable in shapes.sequence(entry.get("env"), "env"):
                _check_name(variable, "env")
            for mount in shapes.sequence(entry.get("volumeMounts"), "volumeMounts"):
                _check_name(mount, "volumeMounts")
                if not shapes.text(mount.get("mountPath"), "mountPath"):
                    raise InputError("every entry of volumeMounts needs a mountPath")


def _check_objects(parent: Any, paths: tuple[str, ...]) -> None:
    for path in paths:
        shapes.mapping(dig(parent, *path.split(".")), path, type_name="an object")


def _check_name(entry: Any, list_name: str) -> None:
    if not shapes.text(dig(entry, "name"), "name"):
        raise InputError(f"every entry of {list_name} needs a name")
