"""Find the workload that a `TYPE/NAME` stands for."""

from kubectl_secure.cluster.client import Client, Object, api_path
from kubectl_secure.errors import UsageError

# Plural: API and short name.
KINDS = {
    "pods": ("v1", "po"),
    "deployments": ("apps/v1", "deploy"),
    "statefulsets": ("apps/v1", "sts"),
    "daemonsets": ("apps/v1", "ds"),
    "replicasets": ("apps/v1", "rs"),
    "replicationcontrollers": ("v1", "rc"),
    "jobs": ("batch/v1", "job"),
    "cronjobs": ("batch/v1", "cj"),
}


def get_workload(client: Client, reference: str) -> Object:
    """A bare name is a pod's, as it is to kubectl."""
    kind, _, name = reference.rpartition("/")
    word = kind.lower().partition(".")[0] or "pod"
    for plural, (api, short) in KINDS.items():
        if word in (plural, plural[:-1], short):
            return client.get(api_path(plural, client.target.namespace, name, api))
    raise UsageError(f"{kind!r} is not a kind of workload; use one of {', '.join(plural[:-1] for plural in KINDS)}")
