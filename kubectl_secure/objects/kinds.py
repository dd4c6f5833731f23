"""The kinds of object that commands take as TYPE/NAME. A new kind of workload is one row of WORKLOAD_KINDS."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    short_name: str = ""
    # Its spec.selector is a plain map of labels, and not a LabelSelector.
    has_plain_selector: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def spellings(self) -> tuple[str, ...]:
        """The words that kubectl takes for it, in lower case."""
        return tuple(filter(None, (self.name.lower(), self.plural, self.short_name)))


@dataclass(frozen=True)
class WorkloadKind(Kind):
    # From the root of the object to the pod or its template.
    template_path: tuple[str, ...] = ("spec", "template")
    # The kind that it creates, if it does not create its pods itself.
    creates: str = ""
    # The labels that its controllers add to each pod. See `labels_of_pod` for the placeholders.
    pod_labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    # Its controller takes over any pod without an owner that its selector matches.
    adopts_pods: bool = False
    # Its pod or template cannot be changed once it exists.
    is_immutable: bool = False
    # People write it themselves, so `doctor` asks whether the caller may check it.
    is_commonly_written: bool = True
    # False for a kind that only holds a template.
    runs_pods: bool = True

    @property
    def pod_owner(self) -> str:
        """The kind that its pods name as their controller."""
        return self.creates or self.name

    def labels_of_pod(self, *, owner: str, uid: str, revision: str, ordinal: int = 0) -> dict[str, str]:
        """`owner` and `uid` are those of the pod's controller, and `revision` is the hash of the template."""
        values = {"owner": owner, "uid": uid, "revision": revision, "ordinal": ordinal}
        return {key: pattern.format_map(values) for key, pattern in self.pod_labels.items()}


_JOB_LABELS = {
    "job-name": "{owner}",
    "batch.kubernetes.io/job-name": "{owner}",
    "controller-uid": "{uid}",
    "batch.kubernetes.io/controller-uid": "{uid}",
}
_STATEFUL_SET_LABELS = {
    "controller-revision-hash": "{revision}",
    "statefulset.kubernetes.io/pod-name": "{owner}-{ordinal}",
    "apps.kubernetes.io/pod-index": "{ordinal}",
}
# Each kind comes before those that it creates.
WORKLOAD_KINDS = {
    kind.name: kind
    for kind in (
        WorkloadKind(
            "Deployment",
            "apps/v1",
            "deployments",
            "deploy",
            creates="ReplicaSet",
            pod_labels={"pod-template-hash": "{revision}"},
        ),
        # It adopts only pods that are named as its own are.
        WorkloadKind("StatefulSet", "apps/v1", "statefulsets", "sts", pod_labels=_STATEFUL_SET_LABELS),
        WorkloadKind(
            "DaemonSet",
            "apps/v1",
            "daemonsets",
            "ds",
            pod_labels={"controller-revision-hash": "{revision}"},
            adopts_pods=True,
        ),
        WorkloadKind(
            "CronJob",
            "batch/v1",
            "cronjobs",
            "cj",
            template_path=("spec", "jobTemplate", "spec", "template"),
            creates="Job",
            pod_labels=_JOB_LABELS,
        ),
        WorkloadKind(
            "ReplicationController",
            "v1",
            "replicationcontrollers",
            "rc",
            has_plain_selector=True,
            adopts_pods=True,
            is_commonly_written=False,
        ),
        WorkloadKind("ReplicaSet", "apps/v1", "replicasets", "rs", adopts_pods=True, is_commonly_written=False),
        WorkloadKind("Job", "batch/v1", "jobs", pod_labels=_JOB_LABELS, adopts_pods=True, is_immutable=True),
        WorkloadKind("Pod", "v1", "pods", "po", template_path=(), is_immutable=True, is_commonly_written=False),
        WorkloadKind("PodTemplate", "v1", "podtemplates", template_path=("template",), runs_pods=False),
    )
}
# Those that exist in a cluster as running pods, and so can be entered, copied or listed as live workloads.
RUNNING_KINDS = tuple(kind for kind in WORKLOAD_KINDS.values() if kind.runs_pods)
SERVICE = Kind("Service", "v1", "services", "svc", has_plain_selector=True)
NAMESPACE = Kind("Namespace", "v1", "namespaces", "ns")

K = TypeVar("K", bound=Kind)


def find_kind(word: str, among: Iterable[K]) -> K | None:
    """The kind that a TYPE such as `deploy`, `Deployment` or `deployments.apps` names."""
    spelling = word.lower().partition(".")[0]
    for kind in among:
        if spelling in kind.spellings:
            return kind
    return None
