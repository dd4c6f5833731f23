"""Get a container admitted, create it, and remove it on every way out."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import TracebackType
from typing import TypeVar

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.watchdog import watch_network
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.build import PodOwner
from kubectl_secure.podspec.draft import Draft, with_our_user
from kubectl_secure.podspec.hardening import NONROOT_ID
from kubectl_secure.podspec.volumes import claim_names, refuse_unchosen_regrouping
from kubectl_secure.rbac.identity import owner_hash
from kubectl_secure.repair.admission import admit
from kubectl_secure.repair.admitted import Admission, WriteRefused
from kubectl_secure.session import creation, diagnosis
from kubectl_secure.session.context import Session
from kubectl_secure.session.watch import START_SECONDS, ContainerStartup, PodWatch
from kubectl_secure.terminal.console import console

T = TypeVar("T")
L = TypeVar("L", bound="Launch")
REMOVAL_SECONDS = 20.0
MAX_CREATES = 4
# How long the kubelet may take to stop a container that does nothing, and to say so.
_IDLE_STOP_SECONDS = 5


class Launch(ABC):
    """A new pod, or an ephemeral container. Leaving the `with` block ends what was created."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.client = session.client
        self._refused_writes: list[WriteRefused] = []

    def __enter__(self: L) -> L:
        return self

    @abstractmethod
    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None: ...

    def admit(self, draft: Draft) -> Admission:
        """Send the draft as a dry-run, and repair it until it passes."""
        self.session.report.namespace = draft.namespace
        admission = admit(self.client, draft, repair=self.session.options.repair, refused=self._refused_writes)
        self.session.report.record(admission)
        return admission

    def dry_run(self, draft: Draft) -> Object:
        """For --dry-run=server: the pod as the server would store it."""
        returned = self.admit(draft).returned
        for change in self.session.report.mutations:
            console.note(f"the server {change}")
        return returned

    def start(self, draft: Draft) -> tuple[Draft, ContainerStartup]:
        """Get the draft admitted and create it. Gives it as it was created.

        A policy may refuse the create after its dry-run has passed: it was in audit mode a moment ago, or its webhook
        had timed out. Nothing has been created then, and the search goes on.
        """
        while True:
            admission = self.admit(draft)
            try:
                return admission.draft, self.create(admission.draft)
            except WriteRefused as refusal:
                self._refused_writes.append(refusal)
                may_resume = admission.is_judged and self.session.options.repair
                if not may_resume or len(self._refused_writes) == MAX_CREATES:
                    raise

    @abstractmethod
    def create(self, draft: Draft) -> ContainerStartup: ...

    def start_over_as_our_user(self, draft: Draft, admitted: Draft, refusal: diagnosis.ImageUserRefused) -> Draft:
        """The draft to try next, after the kubelet has refused the image's user. Raises if there is none."""
        raise refusal


class PodLaunch(Launch):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # For a command that is still running when the pod is removed.
        self.removal_grace = session.options.grace_seconds
        # The pod, or the Job that makes it.
        self._created: Object | None = None
        self._watch: PodWatch | None = None

    def __enter__(self: L) -> L:
        Background(lambda: watch_network(self.client.transport, self.session.interrupts))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.session.interrupts.disarm()
        if self._created and self.session.options.remove:
            self._remove_or_warn()
        elif self._created and isinstance(error, Failure):
            error.hints.append(f"it is still there: {self.delete_command}")
        console.progress("")

    @property
    def has_pod(self) -> bool:
        return self._created is not None

    @property
    def delete_command(self) -> str:
        assert self._created
        metadata = self._created["metadata"]
        return f"kubectl delete {self._created['kind'].lower()} -n {metadata['namespace']} {metadata['name']}"

    def create(self, draft: Draft) -> ContainerStartup:
        options, report = self.session.options, self.session.report
        if creation.needs_trial_job(draft):
            self._check_controllers_pod(draft)
        with self.session.interrupts.postponed():
            creating = Background(lambda: creation.create(self.client, draft, options.field_manager))
            if not creating.done_within(1.0):
                console.progress("waiting for the server to create the pod")
            reply = creating.result()
            self._created = reply.body
            report.removed = False
        report.warn(reply.warnings)
        pod = creation.pod_of_job(self.client, reply.body, draft) if draft.via_job else reply.body
        self._watch = PodWatch(self.client, pod)
        report.pod = self._watch.name
        # Admission may treat the real pod otherwise than its dry-run.
        refuse_unchosen_regrouping(pod, draft.accepted_fs_group)
        return ContainerStartup(self._watch, draft.container, options.start_timeout)

    def start_over_as_our_user(self, draft: Draft, admitted: Draft, refusal: diagnosis.ImageUserRefused) -> Draft:
        assert self._watch
        options = self.session.options
        if not (admitted.tentative_user and options.repair):
            raise refusal
        # A second pod would run again whatever the first runs.
        if not self._watch.none_can_start(admitted.self_starting_containers, options.start_timeout or START_SECONDS):
            raise refusal
        with self.session.interrupts.postponed():
            self._remove()
        change = f"run as user {NONROOT_ID}"
        console.note(f"{change} ({refusal.message})", "repaired:")
        self.session.report.repairs.append({"change": change, "engine": "kubelet", "policy": "runAsNonRoot"})
        return with_our_user(draft)

    def make_way(self, admitted: Draft) -> None:
        """Remove a pod in which nothing has run, even under --keep, so that another can take its name and its quota."""
        assert self._watch
        # The kubelet finds a container by its pod's name, so a stream to the next pod could reach this one's.
        self._stop_container(self._watch.pod, _IDLE_STOP_SECONDS)
        with self.session.interrupts.postponed():
            self._remove()
        self._refused_writes.clear()
        creation.wait_for_quota(self.client, admitted)

    def end_kept_pod(self) -> bool:
        """Have the kubelet stop the pod, through a deadline that has passed. False if that is not permitted."""
        assert self._watch
        pod, options = self._watch.pod, self.session.options
        path = api_path("pods", self._watch.namespace, self._watch.name)
        patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "spec": {"activeDeadlineSeconds": 1}}
        try:
            _within_removal_time(
                lambda: self.client.write("PATCH", path, patch, dry_run=False, manager=options.field_manager)
            )
        except Failure as error:
            console.debug(f"the pod was not stopped: {error.message}")
            return False
        self._wait_for_end(pod, options.grace_seconds + _IDLE_STOP_SECONDS)
        return True

    def _check_controllers_pod(self, draft: Draft) -> None:
        """Seeing the fsGroup on the real pod would be too late: the kubelet may already be changing the files."""
        with contextlib.ExitStack() as removals:
            with self.session.interrupts.postponed():
                job = creation.create_trial_job(self.client, draft, self.session.options.field_manager)
                removals.callback(creation.delete_object, self.client, job, None)
            pod = creation.pod_of_job(self.client, job, draft)
        self._delete_pod(pod, 0)
        refuse_unchosen_regrouping(pod, draft.accepted_fs_group)
        creation.wait_for_quota(self.client, draft)

    def _remove_or_warn(self) -> None:
        command = self.delete_command
        try:
            if self.removal_grace and self._watch and not lifetime.has_ended(self._watch.pod):
                self._stop_container(self._watch.pod, self.removal_grace)
            _within_removal_time(self._remove)
        except Failure as error:
            console.warn(f"the pod was not removed: {error.message}\nremove it later: {command}")

    def _stop_container(self, pod: Object, grace: int) -> None:
        """Have the kubelet send SIGTERM, and wait for the container, which stops well before the pod is gone."""
        if _within_removal_time(lambda: self._delete_pod(pod, grace)):
            self._wait_for_end(pod, grace)

    def _wait_for_end(self, pod: Object, grace: int) -> None:
        watch = PodWatch(self.client, pod)
        began = time.monotonic()
        while not watch.wait(lambda: watch.gone or lifetime.has_ended(watch.pod), 0.1):
            waited = time.monotonic() - began
            if self.session.interrupts.skips_grace or waited > grace:
                break
            if waited > 1:
                console.progress(f"waiting up to {grace} s for the command to stop; Ctrl-C kills it now")
        watch.stop()

    def _remove(self) -> None:
        assert self._created
        if self._created["kind"] == "Job":
            creation.delete_object(self.client, self._created, None)
            if self._watch:
                self._delete_pod(self._watch.pod, 0)
        else:
            self._delete_pod(self._created, 0)
        if self._watch:
            self._watch.stop()
        self._created = None
        self._watch = None
        self.session.report.removed = True

    def _delete_pod(self, pod: Object, grace_seconds: int) -> bool:
        # A pod from a list has no kind.
        return creation.delete_object(self.client, pod | {"kind": "Pod"}, grace_seconds)


def _within_removal_time(request: Callable[[], T]) -> T:
    running = Background(request)
    if not running.done_within(1.0):
        console.progress("removing the pod")
    if not running.done_within(REMOVAL_SECONDS):
        raise Unavailable(f"no answer in {REMOVAL_SECONDS:g} s")
    return running.result()


class LiveFacts:
    """Answers what `build_pod` needs to know of the cluster."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def node_holding(self, claims: set[str]) -> str | None:
        bound_to_a_node = {name for name in claims if not self._is_shared_between_nodes(name)}
        if not bound_to_a_node:
            return None
        alive = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="}
        for pod in self.client.visible_items(api_path("pods", self.client.target.namespace), alive):
            if bound_to_a_node & claim_names(pod):
                return str(pod["spec"]["nodeName"])
        return None

    def caller(self) -> PodOwner | None:
        return PodOwner(owner_hash(self.client), may_attach=True)

    def _is_shared_between_nodes(self, name: str) -> bool:
        claim = self.client.find(api_path("persistentvolumeclaims", self.client.target.namespace, name))
        return any(mode.endswith("Many") for mode in dig(claim, "spec", "accessModes") or [])
