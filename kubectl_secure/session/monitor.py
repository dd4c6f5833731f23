"""Keep up with one pod and its events, in the background."""

import threading
import time
from collections.abc import Callable

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure

OUTAGE_SECONDS = 30.0
_POLL_SECONDS = 0.3


class Monitor:
    """Watches where it may, polls where it may not, and does without what it cannot read at all."""

    def __init__(self, client: Client, pod: Object) -> None:
        self._client = client
        self._changed = threading.Condition()
        self._follows_pod = self._follows_events = True
        self.namespace, self.name, self._uid = (pod["metadata"][key] for key in ("namespace", "name", "uid"))
        self.pod = self._first = pod
        self.events: dict[str, Object] = {}
        self.gone = False
        self.failure: Failure | None = None
        self.sees_pod = self.sees_events = True
        self.version = 0
        for follow in (self._follow_pod, self._follow_events):
            threading.Thread(target=follow, daemon=True).start()

    def wait(self, condition: Callable[[], object], timeout: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(condition, timeout))

    def stop(self, *, pod: bool = True) -> None:
        """Watching for longer than needed could set off a login in the middle of a session."""
        self._follows_events, self._follows_pod = False, self._follows_pod and not pod

    def refresh(self) -> None:
        try:
            pod = self._client.get(api_path("pods", self.namespace, self.name))
        except ApiError as error:
            has_read = self.pod is not self._first
            if not error.is_forbidden_or_absent or (
                error.code == 403 and has_read and self._client.transport.may_be_restarting()
            ):
                raise
            self._publish(gone=error.code == 404, sees_pod=error.code != 403)
        else:
            same = pod["metadata"]["uid"] == self._uid
            self._publish(pod=pod if same else self.pod, gone=not same, failure=None)

    def _publish(self, **changes: object) -> None:
        with self._changed:
            vars(self).update(changes, version=self.version + 1)
            self._changed.notify_all()

    def _follow_pod(self) -> None:
        may_watch, current, last_contact = True, True, time.monotonic()
        while self._follows_pod and self.sees_pod and not self.gone:
            try:
                if not current:
                    self.refresh()
                    last_contact = time.monotonic()
                if may_watch:
                    may_watch = self._watch_pod()
            except Failure as error:
                if time.monotonic() - last_contact > OUTAGE_SECONDS:
                    self._publish(failure=error)
            current = False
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
                self._publish(pod=change["object"], gone=change["type"] == "DELETED")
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
                        self._publish(events=self.events | {change["object"]["metadata"]["name"]: change["object"]})
            except Failure as error:
                if isinstance(error, ApiError) and error.code == 403:
                    return self._publish(sees_events=False)
            time.sleep(1)
        return None
