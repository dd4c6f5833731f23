"""Launching through a Job, where bare pods are banned."""

import copy
import os
from collections.abc import Iterator

from kubectl_secure.objects.fields import Object

# Long enough for a slow reader of the log, and it removes the Job that a killed client leaves.
TTL_SECONDS = 600
_TRIAL = "secure-trial"
_TRIAL_DEADLINE_SECONDS = 120


def job_for(pod: Object, repaired_spec: Object) -> Object:
    metadata = copy.deepcopy(pod["metadata"])
    template = {
        "metadata": {key: metadata[key] for key in ("labels", "annotations") if key in metadata},
        "spec": pod["spec"],
    }
    # No second pod, ever: it would run the command again.
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": TTL_SECONDS, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec | repaired_spec}


def trial_pods(pod: Object) -> Iterator[Object]:
    """Copies of the pod that the scheduler never places, so that they mount nothing and run nothing."""
    name = f"{_TRIAL}-{os.urandom(4).hex()}"
    missing_claim = {"name": _TRIAL, "persistentVolumeClaim": {"claimName": name, "readOnly": True}}
    # Servers before 1.27 have no scheduling gates, and a policy may allow only certain claims.
    for field, entry in (("schedulingGates", {"name": _TRIAL}), ("volumes", missing_claim)):
        trial = copy.deepcopy(pod)
        trial["metadata"]["name"] = name
        trial["spec"].pop("nodeName", None)
        trial["spec"][field] = [*(trial["spec"].get(field) or []), entry]
        yield trial


def is_unschedulable_trial(pod: Object) -> bool:
    spec = pod["spec"]
    entries = [*(spec.get("schedulingGates") or []), *(spec.get("volumes") or [])]
    return any(entry["name"] == _TRIAL for entry in entries) and not spec.get("nodeName")


def trial_job_for(pod: Object, repaired_spec: Object) -> Object:
    """It goes away by itself if the client is killed."""
    job = job_for(pod, repaired_spec)
    job["spec"] |= {"activeDeadlineSeconds": _TRIAL_DEADLINE_SECONDS, "ttlSecondsAfterFinished": 0}
    return job
