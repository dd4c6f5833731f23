"""Create a pod that has passed its dry-run, hand it to a session, and remove it on every way out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from kubectl_secure.cluster.client import Client, Object
from kubectl_secure.cluster.parallel import Background
from kubectl_secure.console import console
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.policy import lifetime
from kubectl_secure.policy.draft import Draft, with_our_user
from kubectl_secure.policy.hardening import NONROOT_ID
from kubectl_secure.policy.pods import containers
from kubectl_secure.policy.volumes import refuse_unchosen_regrouping
from kubectl_secure.preflight.admission import Admission, admit
from kubectl_secure.session import diagnosis
from kubectl_secure.session.creation import create, object_path, pod_of_job
from kubectl_secure.session.monitor import Monitor
from kubectl_secure.session.report import Report
from kubectl_secure.session.signals import Interrupts
from kubectl_secure.session.startup import Startup
from kubectl_secure.session.watchdog import watch_network

T = TypeVar("T")
REMOVAL_SECONDS = 20.0


@dataclass(frozen=True)
class LaunchOptions:
    remove: bool
    repair: bool = True
    patience: float | None = None
    grace_seconds: int = 0  # For a command that is still running when we leave.
    manager: str = "kubectl-secure"


class Launcher:
    def __init__(self, client: Client, options: LaunchOptions, interrupts: Interrupts, report: Report) -> None:
        self.client, self.options, self.interrupts, self.report = client, options, interrupts, report
        self._monitor: Monitor | None = None
        self._created: Object | None = None  # The pod, or the Job that makes it.

    def check(self, draft: Draft) -> Admission:
        """The dry-run, with what it taught shown and recorded."""
        self.report.namespace = draft.namespace
        admission = admit(self.client, draft, repair=self.options.repair)
        self.report.record(admission)
        return admission

    def launch(self, draft: Draft, session: Callable[[Draft, Startup], T]) -> T:
        Background(lambda: watch_network(self.client.transport, self.interrupts))
        try:
            try:
                return self._attempt(draft, session)
            finally:
                self.interrupts.disarm()
        except Failure as failure:
            if self._created and not self.options.remove:
                failure.hints.append(f"it is still there: {self.delete_command}")
            raise
        finally:
            if self._created and self.options.remove:
                self._remove_or_warn()
            console.progress("")

    @property
    def delete_command(self) -> str:
        assert self._created
        metadata = self._created["metadata"]
        return f"kubectl delete {self._created['kind'].lower()} -n {metadata['namespace']} {metadata['name']}"

    def _attempt(self, base: Draft, session: Callable[[Draft, Startup], T]) -> T:
        draft = self.check(base).draft
        monitor = self._create(draft)
        try:
            return session(draft, Startup(monitor, draft.container, self.options.patience))
        except diagnosis.ImageUserRefused as refusal:
            # A second pod would run again whatever the first has already run.
            names = [container["name"] for container in containers(draft.asked)]
            started = any(Startup(monitor, name, None).has_started() for name in names)
            if started or not (draft.tentative_user and self.options.repair):
                raise
            with self.interrupts.postponed():
                self._remove(0)
            change = f"run as user {NONROOT_ID}"
            console.note(f"{change} ({refusal.message})", "repaired:")
            self.report.repairs.append({"change": change, "engine": "kubelet", "policy": "runAsNonRoot"})
        return self._attempt(with_our_user(base), session)

    def _create(self, draft: Draft) -> Monitor:
        with self.interrupts.postponed():
            creation = Background(lambda: create(self.client, draft, self.options.manager))
            if not creation.done_within(1.0):
                console.progress("waiting for the server to create the pod")
            pod = self._created = creation.result().body
            self.report.removed = False
        self.report.warn(creation.result().warnings)
        if draft.via_job:
            pod = pod_of_job(self.client, pod, draft)
        self._monitor, self.report.pod = Monitor(self.client, pod), pod["metadata"]["name"]
        refuse_unchosen_regrouping(draft.asked, pod)  # Admission may treat the real pod otherwise than its dry-run.
        return self._monitor

    def _remove_or_warn(self) -> None:
        ended = not self._monitor or lifetime.has_ended(self._monitor.pod)
        grace, command = 0 if ended else self.options.grace_seconds, self.delete_command
        removal = Background(lambda: self._remove(grace))
        try:
            if not removal.done_within(1.0):
                console.progress("removing the pod")
            if not removal.done_within(REMOVAL_SECONDS + grace):
                raise Unavailable(f"no answer in {REMOVAL_SECONDS:g} s")
            removal.result()
        except Failure as error:
            console.warn(f"the pod was not removed: {error.message}\nremove it later: {command}")

    def _remove(self, grace: int) -> None:
        if self._created and self._created["kind"] == "Job":
            job = self._created["metadata"]
            self.client.delete(object_path("Job", job["namespace"], job["name"]), job["uid"])
        elif self._created and not self._monitor:
            self._monitor = Monitor(self.client, self._created)
        if monitor := self._monitor:
            path, uid = object_path("Pod", monitor.namespace, monitor.name), monitor.pod["metadata"]["uid"]
            if self.client.delete(path, uid, grace) and grace:
                # Until the container stops, which the kubelet reports well before it lets go of the pod.
                monitor.wait(lambda: monitor.gone or lifetime.has_ended(monitor.pod), grace)
                self.client.delete(path, uid, 0)
            monitor.stop()
        self._created = self._monitor = None
        self.report.removed = True
