"""Create a pod that has passed its dry-run, hand it to a session, and remove it on every way out."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from kubectl_secure.cluster.client import Client, Object, api_path
from kubectl_secure.cluster.parallel import Background
from kubectl_secure.cluster.status import ApiError, ReplyLost
from kubectl_secure.console import console
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.policy import lifetime
from kubectl_secure.policy.draft import Draft, with_our_user
from kubectl_secure.policy.hardening import NONROOT_ID
from kubectl_secure.policy.mutations import mutations
from kubectl_secure.policy.pods import containers, dig
from kubectl_secure.preflight.admission import Admission, admit, verdict
from kubectl_secure.session import diagnosis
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
    patience: float | None = None
    grace_seconds: int = 0  # For a command that is still running when we leave.
    manager: str = "kubectl-secure"


class Launcher:
    def __init__(self, client: Client, options: LaunchOptions, interrupts: Interrupts, report: Report) -> None:
        self.client, self.options, self.interrupts, self.report = client, options, interrupts, report
        self._monitor: Monitor | None = None

    def check(self, draft: Draft) -> Admission:
        """The dry-run, with what it taught shown and recorded."""
        self.report.namespace = draft.namespace
        admission = admit(self.client, draft)
        self.report.mutations = mutations(admission.draft.pod, admission.returned)
        self.warn(admission.warnings)
        return admission

    def warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            console.warn(warning)
        self.report.warnings = list(dict.fromkeys(self.report.warnings + warnings))

    def launch(self, draft: Draft, session: Callable[[Draft, Startup], T]) -> T:
        Background(lambda: watch_network(self.client.transport, self.interrupts))
        try:
            try:
                return self._attempt(draft, session)
            finally:
                self.interrupts.disarm()
        except Failure as failure:
            if self._monitor and not self.options.remove:
                failure.hints.append(
                    f"the pod is still there: kubectl delete pod -n {draft.namespace} {self._monitor.name}"
                )
            raise
        finally:
            if self._monitor and self.options.remove:
                self._remove_or_warn(self._monitor)
            console.progress("")

    def _attempt(self, draft: Draft, session: Callable[[Draft, Startup], T]) -> T:
        draft = self.check(draft).draft
        with self.interrupts.postponed():
            creation = Background(lambda: self._create(draft))
            if not creation.done_within(1.0):
                console.progress("waiting for the server to create the pod")
            monitor = self._monitor = Monitor(self.client, creation.result())
            self.report.pod, self.report.removed = monitor.name, False
        try:
            return session(draft, Startup(monitor, draft.container, self.options.patience))
        except diagnosis.ImageUserRefused as refusal:
            # A second pod would run again whatever the first has already run.
            names = [container["name"] for container in containers(draft.asked)]
            if not draft.tentative_user or any(Startup(monitor, name, None).has_started() for name in names):
                raise
            with self.interrupts.postponed():
                self._remove(monitor, 0)
                self._monitor = None
            change = f"running as {NONROOT_ID}"
            console.note(f"{change}, because {refusal.message}")
            self.report.repairs.append({"change": change, "engine": "kubelet", "policy": "runAsNonRoot"})
        return self._attempt(with_our_user(draft), session)

    def _create(self, draft: Draft) -> Object:
        path = api_path("pods", draft.namespace)
        try:
            reply = self.client.write("POST", path, draft.pod, dry_run=False, manager=self.options.manager)
        except (ApiError, ReplyLost) as error:
            if isinstance(error, ApiError) and error.code < 500:
                raise verdict(error) from error
            return self._recover(draft, error)
        self.warn(reply.warnings)
        return reply.body

    def _recover(self, draft: Draft, error: Failure) -> Object:
        """The create may have worked. Sending it again could make a second pod, so look for the first."""
        ours = dig(draft.pod, "metadata", "annotations", lifetime.SESSION)
        for pause in (0.0, 0.5, 1.5) if ours else ():
            time.sleep(pause)
            try:
                pod = self.client.find(api_path("pods", draft.namespace, draft.name))
            except Failure:
                break
            if pod and dig(pod, "metadata", "annotations", lifetime.SESSION) == ours:
                return pod
        raise Unavailable(error.message, f"the pod may still appear: kubectl get pod -n {draft.namespace} {draft.name}")

    def _remove_or_warn(self, monitor: Monitor) -> None:
        grace = 0 if lifetime.has_ended(monitor.pod) else self.options.grace_seconds
        removal = Background(lambda: self._remove(monitor, grace))
        try:
            if not removal.done_within(1.0):
                console.progress(f"removing pod {monitor.name}")
            if not removal.done_within(REMOVAL_SECONDS + grace):
                raise Unavailable(f"no answer in {REMOVAL_SECONDS:g} s")
            removal.result()
        except Failure as error:
            console.warn(
                f"pod {monitor.name} was not removed: {error.message}\n"
                f"remove it later: kubectl delete pod -n {monitor.namespace} {monitor.name}"
            )

    def _remove(self, monitor: Monitor, grace: int) -> None:
        path, uid = api_path("pods", monitor.namespace, monitor.name), monitor.pod["metadata"]["uid"]
        if self.client.delete(path, uid, grace) and grace:
            # Until the container stops, which the kubelet reports well before it lets go of the pod.
            monitor.wait(lambda: monitor.gone or lifetime.has_ended(monitor.pod), grace)
            self.client.delete(path, uid, 0)
        monitor.stop()
        self.report.removed = True
