"""The owner and labels of the pod that a controller would make."""

import pytest

from kubectl_secure.objects.kinds import WORKLOAD_KINDS, WorkloadKind
from kubectl_secure.podspec.controllers import pod_of
from tests.harness.sample_workloads import workload


@pytest.mark.parametrize(
    ("kind", "api_version", "owner_kind"),
    [
        ("Deployment", "apps/v1", "ReplicaSet"),
        ("StatefulSet", "apps/v1", "StatefulSet"),
        ("CronJob", "batch/v1", "Job"),
        ("Job", "batch/v1", "Job"),
    ],
)
def test_the_owner_is_the_object_that_creates_the_pod(kind, api_version, owner_kind):
    [owner] = pod_of(workload(kind), "team")["metadata"]["ownerReferences"]
    assert (owner["apiVersion"], owner["kind"], owner["controller"]) == (api_version, owner_kind, True)


def test_a_stateful_sets_pod_is_labelled_with_its_first_ordinal():
    stateful_set = workload("StatefulSet")
    stateful_set["spec"]["ordinals"] = {"start": 3}
    labels = pod_of(stateful_set, "team")["metadata"]["labels"]
    assert (labels["statefulset.kubernetes.io/pod-name"], labels["apps.kubernetes.io/pod-index"]) == ("web-3", "3")


def test_the_labels_that_the_server_gave_a_job_stay():
    job = workload("Job", name="x" * 60)
    job["spec"]["template"]["metadata"]["labels"]["job-name"] = "x" * 60
    assert pod_of(job, "team")["metadata"]["labels"]["job-name"] == "x" * 60


def test_a_job_with_its_own_selector_gets_no_labels():
    job = workload("Job")
    job["spec"]["manualSelector"] = True
    assert pod_of(job, "team")["metadata"]["labels"] == {"app": "web"}


def test_a_shortened_name_is_still_a_valid_label():
    job = workload("Job", name="x" * 39 + "-nightly")
    assert pod_of(job, "team")["metadata"]["labels"]["job-name"] == "x" * 39


def test_a_new_kind_needs_only_its_row(monkeypatch):
    row = WorkloadKind(
        "Rollout", "argoproj.io/v1alpha1", "rollouts", creates="ReplicaSet", pod_labels={"of": "{owner}"}
    )
    monkeypatch.setitem(WORKLOAD_KINDS, row.name, row)
    metadata = pod_of(workload() | {"apiVersion": row.api_version, "kind": row.name}, "team")["metadata"]
    [owner] = metadata["ownerReferences"]
    assert (owner["apiVersion"], owner["kind"]) == ("apps/v1", "ReplicaSet")
    assert metadata["labels"] == {"app": "web", "of": owner["name"]}
