"""A pod that meets `restricted` and nothing more, to ask an engine about without the plugin."""

import requests

from tests.harness.cluster.namespace import Namespace


def plain_pod(namespace: str) -> dict:
    hardened = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    spec = {
        "containers": [{"name": "app", "image": "lab.invalid/numeric:1", "securityContext": hardened}],
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain", "namespace": namespace}, "spec": spec}


def dry_run_plain_pod(namespace: Namespace) -> requests.Response:
    """As the namespace's user."""
    path = f"{namespace.path}/pods?dryRun=All"
    return namespace.cluster.request("POST", path, plain_pod(namespace.name), namespace.token)
