"""Send a draft to the API server: as a pod, as a Job, or as an ephemeral container."""

from kubectl_secure.api.client import Client, Reply, api_path
from kubectl_secure.podspec.controllers import pod_of
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.job import job_for


def submit(client: Client, draft: Draft, *, dry_run: bool, manager: str = "kubectl-secure") -> Reply:
    """A dry-run answers with the pod. A real write answers with the object written, which may be the Job."""
    if draft.purpose == "debug":
        # The UID makes the patch fail if another pod has taken the name.
        patch = {"metadata": {"uid": draft.pod["metadata"]["uid"]}, "spec": {"ephemeralContainers": [draft.main]}}
        path = api_path("pods/ephemeralcontainers", draft.namespace, draft.name)
        return client.write("PATCH", path, patch, dry_run=dry_run, manager=manager)
    pods = api_path("pods", draft.namespace)
    if not draft.via_job:
        return client.write("POST", pods, draft.pod, dry_run=dry_run, manager=manager)
    jobs = api_path("jobs", draft.namespace, api="batch/v1")
    job = client.write("POST", jobs, job_for(draft.pod, draft.job_spec), dry_run=dry_run, manager=manager)
    if not dry_run:
        return job
    # A Job passes even when its pod will be refused.
    pod = client.write("POST", pods, pod_of(job.body, draft.namespace), dry_run=True, manager=manager)
    return Reply(pod.body, list(dict.fromkeys(job.warnings + pod.warnings)))
