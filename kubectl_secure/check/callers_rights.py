"""A dry-run is made as the caller, and a workload's real pods are not."""

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.workload import Result

# These admit on the caller's own rights as well as the service account's, and name the policy that did.
_ADMITTED_BY = {
    "kubernetes.io/psp": ("policy", "podsecuritypolicies"),
    "openshift.io/scc": ("security.openshift.io", "securitycontextconstraints"),
}


def discount_callers_rights(client: Client, result: Result, admitted: Object) -> None:
    """Mark a pass as unverified if it may rest on rights that the pod's service account lacks."""
    caller = result.verified_as
    account = f"system:serviceaccount:{result.namespace}:{admitted['spec'].get('serviceAccountName')}"
    for annotation, (group, resource) in _ADMITTED_BY.items():
        policy = dig(admitted, "metadata", "annotations", annotation)
        # A bare pod is made by the caller, so for that one the caller's rights are the right ones.
        if not policy or result.workload.kind == "Pod" or caller == account:
            continue
        if _may_use(client, account, result.namespace, {"group": group, "resource": resource, "name": policy}):
            result.verified_as = f"{caller}, with {account} allowed the same policy"
        else:
            result.unverified = f"{resource}/{policy} may admit it only for {caller}; check it with --as {account}"


def _may_use(client: Client, account: str, namespace: str, policy: Object) -> bool:
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
    spec = {"user": account, "groups": groups, "resourceAttributes": policy | {"verb": "use", "namespace": namespace}}
    try:
        path = api_path("localsubjectaccessreviews", namespace, api="authorization.k8s.io/v1")
        return bool(client.review(path, {"spec": spec}).get("allowed"))
    except Failure:
        return False
