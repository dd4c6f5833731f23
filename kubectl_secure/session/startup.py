"""Wait for a container, for a bounded time, and fail as soon as it is clear that it will not start."""

import time
from collections.abc import Callable

from kubectl_secure.api.client import Object
from kubectl_secure.errors import Unavailable
from kubectl_secure.session import diagnosis
from kubectl_secure.session.monitor import Monitor
from kubectl_secure.terminal.console import console

START_SECONDS = 300.0
# The cluster autoscaler looks every 10 s, and only then says that a node is coming.
UNSCHEDULABLE_SECONDS = 12.0
_SILENT_SECONDS = 1.5


class Startup:
    """Someone who gives a `patience` has asked to wait, so for them a full cluster is no reason to stop early."""

    def __init__(self, monitor: Monitor, container: str, patience: float | None) -> None:
        self.monitor = monitor
        self.container = container
        self._began = time.monotonic()
        self._patience = patience

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def has_run(self) -> bool:
        return diagnosis.has_run(self.monitor.pod, self.container)

    def has_started(self) -> bool:
        """The kubelet announces a start at once, and puts it in the status up to a second later."""
        return self.has_run() or diagnosis.start_announced(self.monitor.events.values(), self.container)

    def wait(self, condition: Callable[[], object], until: float = float("inf")) -> None:
        """Return when the condition holds, or at `until` seconds from the start."""
        while True:
            seen = self.monitor.version
            self._check()
            if condition() or self.elapsed >= until:
                return
            if self.elapsed > _SILENT_SECONDS:
                console.progress(f"{self.elapsed:.0f}s waiting for {self._waiting_for()}")
            self._next_change(seen, min(0.5, until - self.elapsed))

    def _next_change(self, seen: int, timeout: float) -> None:
        self.monitor.wait(lambda: self.monitor.version != seen, timeout)

    def _events(self) -> list[Object]:
        """An ephemeral container joins a pod with a history of its own."""
        whole_pod = not diagnosis.is_ephemeral(self.monitor.pod, self.container)
        return [
            event for event in self.monitor.events.values() if whole_pod or diagnosis.is_about(event, self.container)
        ]

    def _waiting_for(self) -> str:
        return diagnosis.waiting_for(self.monitor.pod, self._events(), self.container)

    def _check(self) -> None:
        pod, events = self.monitor.pod, self._events()
        if self.monitor.gone:
            raise Unavailable("the pod was deleted by someone else")
        if fault := self.monitor.failure or diagnosis.fatal_fault(pod, events, self.container):
            raise fault
        if diagnosis.has_completed(pod) and diagnosis.is_ephemeral(pod, self.container):
            raise Unavailable(f"the pod completed before container {self.container} could be entered")
        if pod.get("status", {}).get("phase") == "Failed" and not self.has_run():
            raise Unavailable(f"the pod failed before container {self.container} started: an init container failed")
        why = diagnosis.unschedulable(pod)
        hopeless = self._patience is None and not diagnosis.node_is_coming(pod, events)
        if why and hopeless and self.elapsed > UNSCHEDULABLE_SECONDS:
            raise Unavailable(
                f"no node can take the pod: {why}",
                "ask for less with --cpu and --memory, or wait for room with --pod-running-timeout 10m",
            )
        if self.elapsed > (limit := self._patience or START_SECONDS):
            raise Unavailable(
                f"gave up after {limit:g} s of waiting for {self._waiting_for()}", "--pod-running-timeout allows longer"
            )
