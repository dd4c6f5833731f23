"""Follow a pod and its events in the background, and wait for one of its containers to start."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import Object
from kubectl_secure.session import diagnosis
from kubectl_secure.terminal.console import console

OUTAGE_SECONDS = 30.0
_POLL_SECONDS = 0.3
START_SECONDS = 300.0
# The cluster autoscaler looks every 10 s, and only then says that a node is coming.
UNSCHEDULABLE_SECONDS = 12.0
_SILENT_SECONDS = 1.5


class PodWatch:
    """Watches where it may, polls where it may not, and does without what it cannot read at all."""

    def __init__(self, client: Client, pod: Object) -> None:
        self._client = client
        self._changed = threading.Condition()
        self._follows_pod = True
        self._follows_events = True
        self._as_created = pod
        self._uid: str = pod["metadata"]["uid"]
        self.namespace: str = pod["metadata"]["namespace"]
        self.name: str = pod["metadata"]["name"]
        self.pod = pod
        self.events: dict[str, Object] = {}
        self.gone = False
        self.failure: Failure | None = None
        self.may_read_pod = True
        self.may_read_events = True
        # Counts the changes to the attributes above.
        self.version = 0
        for follow in (self._follow_pod, self._follow_events):
            threading.Thread(target=follow, daemon=True).start()

    def wait(self, condition: Callable[[], object], timeout: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(condition, timeout))

    def has_started(self, container: str) -> bool:
        """The kubelet announces a start at once, and puts it in the status up to a second later."""
        return diagnosis.has_run(self.pod, container) or diagnosis.start_announced(self.events.values(), container)

    def none_can_start(self, names: list[str], timeout: float) -> bool:
        """Waits for the kubelet to try each of these containers, since it goes on to the next after one has failed."""

        def any_started() -> bool:
            return any(self.has_started(name) for name in names)

        def all_held_back() -> bool:
            return all(diagnosis.is_held_back(self.pod, self.events.values(), name) for name in names)

        self.wait(lambda: any_started() or all_held_back() or self.gone or self.failure, timeout)
        return all_held_back() and not any_started()

    def stop(self) -> None:
        """Watching for longer than needed could set off a login in the middle of a session."""
        self.stop_events()
        self._follows_pod = False

    def stop_events(self) -> None:
        self._follows_events = False

    def refresh(self) -> None:
        try:
            pod = self._client.get(api_path("pods", self.namespace, self.name))
        except ApiError as error:
            # A server that has just restarted answers 403 until it has read its roles.
            has_read = self.pod is not self._as_created
            restarting = error.code == 403 and has_read and self._client.transport.may_be_restarting()
            if restarting or not error.is_forbidden_or_absent:
                raise
            with self._changing():
                self.gone = error.code == 404
                self.may_read_pod = error.code != 403
            return
        with self._changing():
            self.failure = None
            self.gone = pod["metadata"]["uid"] != self._uid
            if not self.gone:
                self.pod = pod

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self.version += 1
            self._changed.notify_all()

    def _follow_pod(self) -> None:
        may_watch = True
        is_current = True
        last_contact = time.monotonic()
        while self._follows_pod and self.may_read_pod and not self.gone:
            try:
                if not is_current:
                    self.refresh()
                    last_contact = time.monotonic()
                if may_watch:
                    may_watch = self._watch_pod()
            except Failure as error:
                if time.monotonic() - last_contact > OUTAGE_SECONDS:
                    with self._changing():
                        self.failure = error
            is_current = False
            time.sleep(_POLL_SECONDS)

    def _watch_pod(self) -> bool:
        """False when watching is not permitted."""
        query = {
            "fieldSelector": f"metadata.name={self.name}",
            "resourceVersion": self.pod["metadata"]["resourceVersion"],
        }
        try:
            for change in self._client.watch(api_path("pods", self.namespace), query):
                if change["type"] == "ERROR":  # Our version is too old to resume from.
                    time.sleep(1)
                    break
                with self._changing():
                    self.pod = change["object"]
                    self.gone = change["type"] == "DELETED"
                if self.gone or not self._follows_pod:
                    break
        except ApiError as error:
            return error.code != 403
        return True

    def _follow_events(self) -> None:
        query = {"fieldSelector": f"involvedObject.uid={self._uid}"}
        while self._follows_events and not self.gone:
            try:
                for change in self._client.watch(api_path("events", self.namespace), query):
                    if change["type"] in ("ADDED", "MODIFIED"):
                        event = change["object"]
                        with self._changing():
                            # A new mapping, since another thread may be reading the old one.
                            self.events = self.events | {event["metadata"]["name"]: event}
            except Failure as error:
                if isinstance(error, ApiError) and error.code == 403:
                    with self._changing():
                        self.may_read_events = False
                    return
            time.sleep(1)


class ContainerStartup:
    """Waits for a container for a bounded time, and fails as soon as it is clear that it will not start.

    Someone who gives a `start_timeout` has asked to wait, so for them a full cluster is no reason to stop early.
    """

    def __init__(self, watch: PodWatch, container: str, start_timeout: float | None) -> None:
        self.watch = watch
        self.container = container
        self._began = time.monotonic()
        self._start_timeout = start_timeout

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def has_run(self) -> bool:
        return diagnosis.has_run(self.watch.pod, self.container)

    def has_started(self) -> bool:
        return self.watch.has_started(self.container)

    def has_ended(self) -> bool:
        return diagnosis.last_end(self.watch.pod, self.container) is not None

    def has_started_or_is_hidden(self) -> bool:
        """A caller who may not read the pod has nothing more to wait for."""
        return self.has_started() or not self.watch.may_read_pod

    def wait(self, condition: Callable[[], object], until: float = float("inf")) -> None:
        """Return when the condition holds, or at `until` seconds from the start."""
        while True:
            seen = self.watch.version
            self._check()
            if condition() or self.elapsed >= until:
                return
            if self.elapsed > _SILENT_SECONDS:
                console.progress(f"{self.elapsed:.0f}s waiting for {self._waiting_for()}")
            self._next_change(seen, min(0.5, until - self.elapsed))

    def _next_change(self, seen: int, timeout: float) -> None:
        self.watch.wait(lambda: self.watch.version != seen, timeout)

    def _events(self) -> list[Object]:
        """An ephemeral container joins a pod with a history of its own."""
        events = list(self.watch.events.values())
        if diagnosis.is_ephemeral(self.watch.pod, self.container):
            return [event for event in events if diagnosis.is_about(event, self.container)]
        return events

    def _waiting_for(self) -> str:
        return diagnosis.waiting_for(self.watch.pod, self._events(), self.container)

    def _check(self) -> None:
        pod, events = self.watch.pod, self._events()
        if self.watch.gone:
            raise Unavailable("the pod was deleted by someone else")
        fault = self.watch.failure or diagnosis.fatal_fault(pod, events, self.container)
        if fault:
            raise fault
        if diagnosis.has_completed(pod) and diagnosis.is_ephemeral(pod, self.container):
            raise Unavailable(f"the pod completed before container {self.container} could be entered")
        if pod.get("status", {}).get("phase") == "Failed" and not self.has_run():
            raise Unavailable(f"the pod failed before container {self.container} started: an init container failed")
        why = diagnosis.unschedulable(pod)
        worth_waiting = self._start_timeout is not None or diagnosis.node_is_coming(pod, events)
        if why and not worth_waiting and self.elapsed > UNSCHEDULABLE_SECONDS:
            raise Unavailable(f"no node can take the pod: {why}", *diagnosis.scheduling_hints(pod))
        limit = self._start_timeout or START_SECONDS
        if self.elapsed > limit:
            hints = diagnosis.scheduling_hints(pod) or ["--pod-running-timeout allows longer"]
            raise Unavailable(f"gave up after {limit:g} s of waiting for {self._waiting_for()}", *hints)
