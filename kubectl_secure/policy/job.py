"""Launching through a Job, where bare pods are banned."""

import copy

from kubectl_secure.policy.pods import Object

# Long enough for a slow reader of the log, and it removes the Job that a killed client leaves.
TTL_SECONDS = 600


def job_for(pod: Object) -> Object:
    metadata = copy.deepcopy(pod["metadata"])
    template = {
        "metadata": {key: metadata[key] for key in ("labels", "annotations") if key in metadata},
        "spec": pod["spec"],
    }
    # No second pod, ever: it would run the command again.
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": TTL_SECONDS, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
