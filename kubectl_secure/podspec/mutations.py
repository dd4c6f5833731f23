"""What admission changed in a pod, apart from the defaults that every API server fills in."""

import copy
import json
from collections.abc import Iterator
from typing import Any

from kubectl_secure.objects.fields import Object, child, containers, dig
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.objects.quantity import parse_quantity

_BOOKKEEPING = (
    "uid",
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "namespace",
    "name",
    "generateName",
    "ownerReferences",
)
_JOB_LABELS = ("batch.kubernetes.io/", *WORKLOAD_KINDS["Job"].pod_labels)
# From SetDefaults_* in k8s.io/kubernetes/pkg/apis/core/v1, and the admission plugins that are always on.
_DEFAULTS: dict[str, object] = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "serviceAccountName": "default",
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "defaultMode": 0o644,
    "protocol": "TCP",
    "scheme": "HTTP",
    "apiVersion": "v1",
    "divisor": "0",
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
_DERIVED = ("serviceAccount", "priority")
# Up to 1.24 the server copies each seccompProfile into an annotation.
_SECCOMP_COPIES = ("seccomp.security.alpha.kubernetes.io/", "container.seccomp.security.alpha.kubernetes.io/")
_NODE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def mutations(sent: Object, returned: Object) -> list[str]:
    """One line for each change. Variables are shown by name alone, since a value may be a secret."""
    sent = _with_implied_requests(sent)
    metadata = {key: value for key, value in returned["metadata"].items() if key not in _BOOKKEEPING}
    sent_metadata = {key: value for key, value in sent.get("metadata", {}).items() if key not in _BOOKKEEPING}
    return [*_compare("metadata", sent_metadata, metadata), *_compare("spec", sent["spec"], returned["spec"])]


def _with_implied_requests(pod: Object) -> Object:
    """A limit with no request is also the request, before any policy sees the pod."""
    pod = copy.deepcopy(pod)
    for container in containers(pod):
        for resource, limit in (dig(container, "resources", "limits") or {}).items():
            child(container, "resources", "requests").setdefault(resource, limit)
    return pod


def _compare(path: str, before: Any, after: Any) -> Iterator[str]:
    # A new entry of a list, such as an injected container, is one change and not one for each of its fields.
    is_new_entry = not before and path.endswith("]")
    if isinstance(after, dict) and isinstance(before, dict | None) and not is_new_entry:
        yield from _compare_mappings(path, before or {}, after)
    elif isinstance(after, list) and after and all(isinstance(item, dict) for item in after):
        yield from _compare_lists(path, before or [], after)
    elif after is None:
        if before:  # The server leaves out what is false or empty.
            yield f"removed {path}"
    elif not _same(path, before, after):
        verb = "added" if before is None else "changed"
        holds_variables = ".env[" in path or (isinstance(after, dict | list) and '"env"' in json.dumps(after))
        yield f"{verb} {path}" if holds_variables else f"{verb} {path}: {json.dumps(after)}"


def _compare_mappings(path: str, before: Object, after: Object) -> Iterator[str]:
    for key in before | after:
        if key in before or not _is_default(key, after, path):
            yield from _compare(f"{path}.{key}", before.get(key), after.get(key))


def _compare_lists(path: str, before: list[Object], after: list[Object]) -> Iterator[str]:
    old, new = _by_name(before), _by_name(after)
    for key in old | new:
        always_added = key in _NODE_TAINTS or key.startswith("kube-api-access-")
        if key in old or not always_added:
            yield from _compare(f"{path}[{key}]", old.get(key), new.get(key))


def _same(path: str, before: Any, after: Any) -> bool:
    if ".resources." in path and before is not None:
        return parse_quantity(before) == parse_quantity(after)
    return bool(before == after or (before is None and after in ("", [], {})))


def _by_name(items: list[Object]) -> dict[str, Object]:
    return {str(item.get("name") or item.get("key") or index): item for index, item in enumerate(items)}


def _is_default(key: str, parent: Object, path: str) -> bool:
    if path.startswith("metadata"):
        return key.startswith(_SECCOMP_COPIES + _JOB_LABELS)
    if key == "imagePullPolicy":
        image, _, digest = parent.get("image", "").rpartition("/")[2].partition("@")
        latest = image.endswith(":latest") or (":" not in image and not digest)
        return bool(parent[key] == ("Always" if latest else "IfNotPresent"))
    return key in _DERIVED or (key in _DEFAULTS and parent[key] == _DEFAULTS[key])
