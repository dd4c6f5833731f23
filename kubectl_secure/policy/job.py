"""Launching through a Job, where bare pods are banned."""

import copy
import os

from kubectl_secure.policy.pods import Object

# Long enough for a slow reader of the log, and it removes the Job that a killed client leaves.
TTL_SECONDS = 600
_TRIAL_DEADLINE_SECONDS = 120


def job_for(pod: Object) -> Object:
    metadata = copy.deepcopy(pod["metadata"])
    template = {
        "metadata": {key: metadata[key] for key in ("labels", "annotations") if key in metadata},
        "spec": pod["spec"],
    }
    # No second pod, ever: it would run the command again.
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": TTL_SECONDS, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def trial_job_for(pod: Object) -> Object:
    """A Job that shows what admission makes of the controller's pod. That pod mounts nothing and never starts."""
    job = copy.deepcopy(job_for(pod))
    name = f"secure-trial-{os.urandom(4).hex()}"
    job["metadata"]["name"] = name
    job["spec"] |= {"activeDeadlineSeconds": _TRIAL_DEADLINE_SECONDS, "ttlSecondsAfterFinished": 0}
    spec = job["spec"]["template"]["spec"]
    # The scheduler places no pod that names a claim which does not exist.
    spec["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name, "readOnly": True}})
    spec.pop("nodeName", None)
    return job
