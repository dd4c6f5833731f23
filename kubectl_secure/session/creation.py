"""Create the pod, or the Job that makes it, exactly once."""

import contextlib
import time
from dataclasses import replace

from kubectl_secure.api.client import Client, Reply, api_path
from kubectl_secure.api.retry import attempts
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.job import is_unschedulable_trial, trial_job_for, trial_pods
from kubectl_secure.podspec.volumes import writable_storage
from kubectl_secure.repair.admission import failure_for_write
from kubectl_secure.repair.admitted import WriteRefused
from kubectl_secure.repair.submit import submit

JOB_POD_SECONDS = 60.0
# Admission gave up before anything was stored, so asking again cannot make a second pod.
_NOT_STORED = ("failed calling webhook", "status unknown for quota", "cannot be fulfilled on resourcequotas")


def object_path(kind_name: str, namespace: str, name: str | None = None) -> str:
    kind = WORKLOAD_KINDS[kind_name]
    return api_path(kind.plural, namespace, name, kind.api_version)


def delete_object(client: Client, item: Object, grace_seconds: int | None) -> bool:
    """False when it has gone, or another has taken its name."""
    metadata = item["metadata"]
    path = object_path(item["kind"], metadata["namespace"], metadata["name"])
    return client.delete(path, metadata["uid"], grace_seconds)


def create(client: Client, draft: Draft, manager: str) -> Reply:
    for _ in attempts(0.2, 1.0):
        try:
            return submit(client, draft, dry_run=False, manager=manager)
        except ReplyLost as error:
            return _find_created(client, draft, error)
        except ApiError as error:
            if any(sign in error.message for sign in _NOT_STORED):
                reason = error.message
            elif error.code < 500 or error.is_denial:
                raise failure_for_write(error, draft) from error
            else:
                return _find_created(client, draft, error)
    raise Unavailable(f"the server could not judge the pod: {reason}")


def _find_created(client: Client, draft: Draft, error: Failure) -> Reply:
    """The create may have worked. Sending it again could make a second pod, so look for the first."""
    kind = "Job" if draft.via_job else "Pod"
    session = dig(draft.pod, "metadata", "annotations", lifetime.SESSION)
    if session:
        with contextlib.suppress(Failure):
            for _ in attempts(0.5, 1.5):
                found = client.find(object_path(kind, draft.namespace, draft.name))
                if found and dig(found, "metadata", "annotations", lifetime.SESSION) == session:
                    return Reply(found, [])
    look = f"kubectl get {kind.lower()} -n {draft.namespace} {draft.name}"
    raise Unavailable(error.message, f"it may still appear: {look}")


def needs_trial_job(draft: Draft) -> bool:
    """A dry-run is ours, and admission may give the controller's pod an fsGroup that it does not give to ours."""
    return draft.via_job and bool(writable_storage(draft.pod)) and draft.accepted_fs_group is None


def create_trial_job(client: Client, draft: Draft, manager: str) -> Object:
    """A Job that shows what admission makes of the controller's pod."""
    jobs = object_path("Job", draft.namespace)
    reason = "the server does not keep it from starting"
    for pod in trial_pods(draft.pod):
        try:
            if is_unschedulable_trial(submit(client, replace(draft, pod=pod), dry_run=True).body):
                return client.write(
                    "POST", jobs, trial_job_for(pod, draft.job_spec), dry_run=False, manager=manager
                ).body
        except ApiError as error:
            reason = error.message
    raise Unavailable(
        f"cannot tell whether the Job's pod would get an fsGroup, since a trial Job failed: {reason}",
        "mount the claim :ro, or choose the group with --fs-group N",
    )


def wait_for_quota(client: Client, draft: Draft) -> None:
    """A quota counts a pod for a moment after its removal, and the trial's pod may have taken the last of it."""
    for _ in attempts(0.1, 0.2, 0.5, 1.0, 2.0, 4.0):
        with contextlib.suppress(ApiError):
            submit(client, draft, dry_run=True)
            return


def pod_of_job(client: Client, job: Object, draft: Draft) -> Object:
    """The controller makes the pod under its own name, so admission can still refuse what passed under ours."""
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    began, pause = time.monotonic(), 0.02
    while time.monotonic() - began < JOB_POD_SECONDS:
        selector = {"labelSelector": f"job-name={name}"}
        for pod in client.items(api_path("pods", draft.namespace), selector):
            if any(owner["uid"] == uid for owner in pod["metadata"].get("ownerReferences", [])):
                return pod
        if pause > 0.2:
            about_job = {"fieldSelector": f"involvedObject.uid={uid},reason=FailedCreate"}
            for event in client.visible_items(api_path("events", draft.namespace), about_job):
                refusal = failure_for_write(ApiError.relayed(403, event["message"]), draft)
                # The Job exists and its controller keeps trying, so another one could run the command twice.
                raise refusal.failure if isinstance(refusal, WriteRefused) else refusal
        time.sleep(pause)
        pause = min(pause * 1.5, 1.0)
    raise Unavailable(f"Job {name} made no pod in {JOB_POD_SECONDS:g} s")
