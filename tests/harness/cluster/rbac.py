"""Grant rights, and wait until the API server honours them."""

from collections.abc import Sequence

from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.waiting import wait_until

GROUP = "rbac.authorization.k8s.io"
# `edit` is filled in by a controller, so on a new cluster it is briefly empty.
SOME_OF_EDIT = [{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]} for verb in ("create", "watch")]


def path(plural: str, namespace: str | None) -> str:
    return f"/apis/{GROUP}/v1/namespaces/{namespace}/{plural}" if namespace else f"/apis/{GROUP}/v1/cluster{plural}"


def grant(cluster: Cluster, name: str, namespace: str | None, subject: dict, rules: Sequence[dict] | None) -> None:
    """Bind the rules, or with None the `edit` role. With no namespace the grant is cluster-wide."""
    role = {"apiGroup": GROUP, "kind": "ClusterRole", "name": "edit"}
    if rules is not None:
        cluster.api("POST", path("roles", namespace), {"metadata": {"name": name}, "rules": list(rules)})
        role |= {"kind": "Role" if namespace else "ClusterRole", "name": name}
    binding = {"metadata": {"name": name}, "roleRef": role, "subjects": [subject]}
    cluster.api("POST", path("rolebindings", namespace), binding)


def wait_for(cluster: Cluster, token: str, namespace: str | None, rules: Sequence[dict] | None) -> None:
    def allowed(rule: dict) -> bool:
        review = {"spec": _sample(rule, namespace)}
        response = cluster.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review, token)
        return response.ok and response.json()["status"]["allowed"]

    wait_until(lambda: all(map(allowed, SOME_OF_EDIT if rules is None else rules)))


def _sample(rule: dict, namespace: str | None) -> dict:
    """One request that the rule allows."""
    if "nonResourceURLs" in rule:
        return {"nonResourceAttributes": {"verb": rule["verbs"][0], "path": rule["nonResourceURLs"][0]}}
    resource, _, subresource = rule["resources"][0].partition("/")
    return {
        "resourceAttributes": {
            "namespace": namespace,
            "verb": rule["verbs"][0],
            "group": rule["apiGroups"][0],
            "resource": resource,
            "subresource": subresource,
            "name": (rule.get("resourceNames") or [""])[0],
        }
    }
