"""Create a pod that has passed its dry-run, hand it to a session, and remove it on every way out."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from kubectl_secure.api.client import Client, Object
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.watchdog import watch_network
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import containers
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft, with_our_user
from kubectl_secure.podspec.hardening import NONROOT_ID
from kubectl_secure.podspec.volumes import refuse_unchosen_regrouping
from kubectl_secure.repair.admission import Admission, admit
from kubectl_secure.session import diagnosis
from kubectl_secure.session.creation import (
    create,
    create_trial_job,
    needs_trial_job,
    object_path,
    pod_of_job,
    wait_for_quota,
)
from kubectl_secure.session.monitor import Monitor
from kubectl_secure.session.report import Report
from kubectl_secure.session.startup import Startup
from kubectl_secure.session.traffic import SelectorCheck
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts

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
        self.grace_seconds = options.grace_seconds
        self.selector_check: SelectorCheck | None = None
        self._monitor: Monitor | None = None
        self._created: Object | None = None  # The pod, or the Job that makes it.

    def check(self, draft: Draft) -> Admission:
        """The dry-run, with what it taught shown and recorded."""
        self.report.namespace = draft.namespace
        admission = admit(self.client, draft, repair=self.options.repair)
        self.report.record(admission)
        if self.selector_check:
            self.selector_check.refuse_if_selected(admission.returned)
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
        if needs_trial_job(draft):
            self._judge_controllers_pod(draft)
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
                self._remove()
            change = f"run as user {NONROOT_ID}"
            console.note(f"{change} ({refusal.message})", "repaired:")
            self.report.repairs.append({"change": change, "engine": "kubelet", "policy": "runAsNonRoot"})
        return self._attempt(with_our_user(base), session)

    def _judge_controllers_pod(self, draft: Draft) -> None:
        """Seeing the fsGroup on the real pod would be too late: the kubelet may already be changing the files."""
        with contextlib.ExitStack() as removals:
            with self.interrupts.postponed():
                job = create_trial_job(self.client, draft, self.options.manager)
                removals.callback(self._delete, job, None)
            pod = pod_of_job(self.client, job, draft) | {"kind": "Pod"}
        self._delete(pod, 0)
        refuse_unchosen_regrouping(pod, draft.accepted_fs_group)
        wait_for_quota(self.client, draft)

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
        # Admission may treat the real pod otherwise than its dry-run.
        refuse_unchosen_regrouping(pod, draft.accepted_fs_group)
        return self._monitor

    def _remove_or_warn(self) -> None:
        command = self.delete_command
        try:
            if self.grace_seconds and self._monitor and not lifetime.has_ended(self._monitor.pod):
                self._stop_container(self._monitor)
            _within_removal_time(self._remove)
        except Failure as error:
            console.warn(f"the pod was not removed: {error.message}\nremove it later: {command}")

    def _stop_container(self, last_seen: Monitor) -> None:
        """Have the kubelet send SIGTERM, and wait for the container, which stops well before the pod is let go."""
        if not _within_removal_time(lambda: self._delete(last_seen.pod | {"kind": "Pod"}, self.grace_seconds)):
            return
        monitor = Monitor(self.client, last_seen.pod)
        began = time.monotonic()
        while not monitor.wait(lambda: monitor.gone or lifetime.has_ended(monitor.pod), 0.1):
            waited = time.monotonic() - began
            if self.interrupts.skips_grace or waited > self.grace_seconds:
                break
            if waited > 1:
                console.progress(f"waiting up to {self.grace_seconds} s for the command to stop; Ctrl-C kills it now")
        monitor.stop()

    def _remove(self) -> None:
        assert self._created
        self._delete(self._created, None if self._created["kind"] == "Job" else 0)
        if self._monitor:
            if self._created["kind"] == "Job":
                self._delete(self._monitor.pod | {"kind": "Pod"}, 0)
            self._monitor.stop()
        self._created = self._monitor = None
        self.report.removed = True

    def _delete(self, item: Object, grace_seconds: int | None) -> bool:
        metadata = item["metadata"]
        path = object_path(item["kind"], metadata["namespace"], metadata["name"])
        return self.client.delete(path, metadata["uid"], grace_seconds)


def _within_removal_time(request: Callable[[], T]) -> T:
    running = Background(request)
    if not running.done_within(1.0):
        console.progress("removing the pod")
    if not running.done_within(REMOVAL_SECONDS):
        raise Unavailable(f"no answer in {REMOVAL_SECONDS:g} s")
    return running.result()
