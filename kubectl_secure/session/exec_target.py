"""Find the container that `exec` is to enter, as kubectl would choose it."""

import time
from dataclasses import dataclass

from kubectl_secure.api.client import Client, Object
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.workloads import get_workload, pods_of, preference
from kubectl_secure.errors import Unavailable
from kubectl_secure.objects.fields import DEFAULT_CONTAINER, choose_container, container_status, dig
from kubectl_secure.session import diagnosis
from kubectl_secure.session.elevation import elevations, service_account
from kubectl_secure.terminal.console import console

WAIT_SECONDS = 60.0  # kubectl's.
_POLL_SECONDS = 0.5
_ACCOUNT_SECONDS = 3.0


@dataclass(frozen=True)
class Place:
    """One container of one pod."""

    pod: Object
    container: str

    @property
    def names(self) -> tuple[str, str, str]:
        return self.namespace, self.name, self.container

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @property
    def likeness_hint(self) -> str:
        return f"for a new pod like it: kubectl secure shell -n {self.namespace} --like {self.name} -c {self.container}"

    def not_running(self) -> Unavailable:
        state = container_status(self.pod, self.container).get("state", {})
        reason = dig(state, "waiting", "reason") or dig(state, "terminated", "reason")
        why = f" ({reason})" if reason else ""
        return Unavailable(f"container {self.container} of pod {self.name} is not running{why}", self.likeness_hint)


def find_place(
    client: Client, reference: str, namespace: str | None, container: str | None, patience: float | None
) -> Place:
    limit, began = patience or WAIT_SECONDS, time.monotonic()
    while True:
        workload = get_workload(client, reference, namespace, services=True)
        pod = min(pods_of(client, workload), key=preference, default=None)
        place = Place(pod, choose_container(pod, container)["name"]) if pod else None
        if place and _is_ready_to_enter(place, workload):
            console.progress("")
            if not container:
                _note_default(place)
            return place
        if (elapsed := time.monotonic() - began) > limit:
            raise Unavailable(
                f"gave up after {limit:g} s of waiting for {reference} to have a running pod",
                *([place.not_running().message] if place else []),
                "--pod-running-timeout allows longer",
            )
        console.progress(f"{elapsed:.0f}s waiting for {reference} to have a running pod")
        time.sleep(_POLL_SECONDS)


def _is_ready_to_enter(place: Place, workload: Object) -> bool:
    """Raises where waiting cannot help."""
    pod, phase = place.pod, dig(place.pod, "status", "phase")
    if diagnosis.has_completed(pod):
        conditions = dig(workload, "status", "conditions") or []
        job_is_over = any(c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in conditions)
        if workload is pod or job_is_over:
            raise Unavailable(
                f"pod {place.name} has completed (its phase is {phase}), so there is nothing to enter",
                place.likeness_hint,
            )
        return False
    if phase != "Pending" or diagnosis.has_run(pod, place.container):  # An init container runs in a pending pod.
        return True
    if workload is pod and (fault := diagnosis.fatal_fault(pod, [], place.container)):
        raise Unavailable(f"pod {place.name} is not running: {fault.message}")
    return False


def _note_default(place: Place) -> None:
    """In kubectl's words."""
    annotated = dig(place.pod, "metadata", "annotations", DEFAULT_CONTAINER)
    if annotated == place.container:
        return
    if annotated:
        console.note(f'Default container name "{annotated}" not found in pod {place.name}')
    suffixes = {"containers": "", "ephemeralContainers": " (ephem)", "initContainers": " (init)"}
    names = [c["name"] + suffix for kind, suffix in suffixes.items() for c in place.pod["spec"].get(kind) or []]
    if len(names) > 1:
        console.note(f'Defaulted container "{place.container}" out of: {", ".join(names)}')


def warn_of_elevation(client: Client, place: Place) -> None:
    account = Background(lambda: service_account(client, place.pod))
    if found := elevations(place.pod, account.result() if account.done_within(_ACCOUNT_SECONDS) else None):
        console.warn(" ".join(f"pod {place.name} has elevated access: {', '.join(found)}".split()))
