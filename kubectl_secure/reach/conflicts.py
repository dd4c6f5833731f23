"""Refuse input that defines one object in two ways, since the verdict would depend on the order of the files."""

from collections.abc import Iterable

from kubectl_secure.errors import InputError
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.workload import KINDS, Origin
from kubectl_secure.reach.foreign_kinds import foreign_kind
from kubectl_secure.reach.inventory import namespace_of
from kubectl_secure.reach.policies import is_policy

# Group, kind, namespace and name. The group is empty for a built-in kind, and the namespace for a cluster-scoped one.
_Key = tuple[str, str, str, str]


def refuse_conflicts(objects: Iterable[tuple[Object, Origin]], default_namespace: str) -> None:
    seen: dict[_Key, tuple[Object, Origin]] = {}
    for manifest, origin in objects:
        key = _key(manifest, namespace_of(manifest, default_namespace))
        if key is None:
            continue
        first, first_origin = seen.setdefault(key, (manifest, origin))
        if first is not manifest and _content(first) != _content(manifest):
            _, kind, namespace, name = key
            what = f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"
            places = " and ".join(f"{each.file}:{each.line('')}" for each in (first_origin, origin))
            raise InputError(
                f"{what} is defined in two different ways, at {places}",
                "give the files of one cluster only; for a kustomize overlay, use -k",
            )


def _key(manifest: Object, namespace: str) -> _Key | None:
    """None for an object that has no name of its own, or no bearing on a verdict."""
    kind, group = manifest["kind"], manifest["apiVersion"].rpartition("/")[0]
    name = str(dig(manifest, "metadata", "name") or "")
    if not name:
        return None
    if foreign := foreign_kind(group, kind):
        return group, kind, foreign.scope_of(manifest, namespace), name
    if is_policy(manifest) or (group, kind) == ("discovery.k8s.io", "EndpointSlice"):
        return "", kind, namespace, name
    if "." in group or kind not in (*KINDS, "Service", "Namespace"):
        return None
    return "", kind, "" if kind == "Namespace" else namespace, name


def _content(manifest: Object) -> Object:
    """Without the parts that cannot change a verdict, such as annotations."""
    metadata = {key: dig(manifest, "metadata", key) or None for key in ("labels", "ownerReferences")}
    return manifest | {"apiVersion": "", "metadata": metadata}
