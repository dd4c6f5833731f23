"""`shell`: build its pod, and run a command or a prompt in it."""

from dataclasses import dataclass
from functools import cache
from types import TracebackType
from typing import TYPE_CHECKING

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream_interface import StreamRequest
from kubectl_secure.api.workloads import get_workload, template_as_running
from kubectl_secure.errors import Failure, UsageError
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec.build import (
    DEFAULT_IMAGE,
    PodOwner,
    PodRequest,
    build_pod,
    new_shell_name,
    note_options_without_effect,
)
from kubectl_secure.podspec.controllers import pod_template
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.overrides import Overrides
from kubectl_secure.podspec.workload_copy import Original, defaults_for_copy
from kubectl_secure.rbac.identity import owner_hash
from kubectl_secure.rbac.permissions import may_stream, missing_permission_error
from kubectl_secure.rbac.roles import Permission
from kubectl_secure.repair.admitted import Admission
from kubectl_secure.session import diagnosis
from kubectl_secure.session.context import DryRun, Session, UserCommand
from kubectl_secure.session.launch import LiveFacts
from kubectl_secure.session.new_container import CommandPodLaunch, Route, run_in_new_container
from kubectl_secure.session.side_streams import Keepalive
from kubectl_secure.session.stream_refusals import StreamRefused, ask_about_stream, missing_permission
from kubectl_secure.session.target import ContainerRef
from kubectl_secure.session.traffic import SelectorCheck
from kubectl_secure.session.watch import ContainerStartup
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal.console import console

if TYPE_CHECKING:
    from kubectl_secure.session.without_exec import WithoutExec


@dataclass(frozen=True)
class ShellOptions:
    flags: PodOptions
    runtime: str | None
    like: str | None
    container: str | None
    writable: bool
    name: str | None = None
    overrides: Overrides | None = None


def preview_shell(session: Session, shell: ShellOptions) -> Object:
    """For --dry-run: the pod as we would send it, or as the server would store it."""
    facts = None if session.is_offline else _ShellFacts(session)
    draft = _build(session, shell, facts)
    if not facts or session.options.dry_run is DryRun.CLIENT:
        return draft.pod
    return _ShellLaunch(session, draft, facts).dry_run(draft)


def run_shell(session: Session, shell: ShellOptions, command: UserCommand) -> int:
    """Returns the command's exit code."""
    facts = _ShellFacts(session)
    draft = _build(session, shell, facts)
    launch = _ShellLaunch(session, draft, facts)
    wrapper = Wrapper.for_command(command, container_stays=not session.options.remove)
    return run_in_new_container(launch, draft, wrapper)


class _ShellFacts(LiveFacts):
    """Its questions go out together, and warm the connections for later."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.client)
        # The pod's, which `_build` sets.
        self.name = ""
        self._asks = session.options.dry_run is not DryRun.CLIENT
        self._may_exec: Background[bool] | None = None

    def caller(self) -> PodOwner | None:
        if not self._asks:
            return None
        self._may_exec = self._ask_about("exec")
        may_attach = self._ask_about("attach")
        return PodOwner(owner_hash(self.client), may_attach.result())

    def may_exec(self) -> bool:
        return (self._may_exec or self._ask_about("exec")).result()

    def _ask_about(self, subresource: str) -> Background[bool]:
        return Background(lambda: may_stream(self.client, subresource, self.client.target.namespace, self.name))


def _build(session: Session, shell: ShellOptions, facts: _ShellFacts | None) -> Draft:
    config = session.config
    chosen = shell.flags if shell.runtime is None else shell.flags.over(config.runtime(shell.runtime))
    defaults = config.defaults.over(PodOptions(image=DEFAULT_IMAGE))
    original = None
    if shell.like:
        original = _find_original(session.client, shell.like, shell, chosen)
        defaults = defaults_for_copy(defaults, original.template)
    options = config.with_mounts(chosen.over(defaults))
    name = shell.name or new_shell_name()
    if facts:
        # A role may allow exec and attach only for pods of certain names.
        facts.name = (shell.overrides and shell.overrides.pod_name) or name
    request = PodRequest(
        name,
        session.namespace,
        options,
        throwaway=session.options.remove,
        grace_seconds=session.options.grace_seconds,
        grace_is_asked=session.options.grace_is_asked,
        timeout=session.options.timeout,
        accepted_fs_group=shell.flags.fs_group,
        original=original,
        has_users_name=shell.name is not None,
        shell_overrides=shell.overrides,
    )
    draft = build_pod(request, facts)
    if draft.has_users_name and session.options.dry_run is not DryRun.CLIENT:
        _refuse_taken_name(session.client, draft)
    note_options_without_effect(draft, options)
    return draft


def _refuse_taken_name(client: Client, draft: Draft) -> None:
    """The server refuses it too, but only once every policy has admitted the pod."""
    if client.find(api_path("pods", draft.namespace, draft.name)):
        raise UsageError(
            f"pod {draft.name} already exists in namespace {draft.namespace}",
            f"choose another name, or enter that pod: kubectl secure exec -n {draft.namespace} {draft.name}",
        )


def _find_original(client: Client, reference: str, shell: ShellOptions, chosen: PodOptions) -> Original:
    workload = get_workload(client, reference)
    template = pod_template(workload)
    running = cache(lambda: template_as_running(client, workload, template))
    return Original(reference, template, running, shell.container, shell.writable, chosen)


class _ShellLaunch(CommandPodLaunch):
    def __init__(self, session: Session, draft: Draft, facts: _ShellFacts) -> None:
        super().__init__(session)
        self._selectors = SelectorCheck(self.client, draft.pod)
        self._egress_notice: Background[str] | None = None
        self._without_exec: WithoutExec | None = None
        self._may_exec = facts.may_exec()
        if not self._may_exec and not session.options.repair:
            raise self._missing_exec(draft)

    def _missing_exec(self, draft: Draft) -> StreamRefused:
        needed = Permission("create", "pods/exec")
        error = missing_permission_error(self.client, needed, draft.namespace, "enter the pod", "shell")
        refusal = missing_permission("exec")
        refusal.message, refusal.hints = error.message, error.hints
        return refusal

    def dry_run(self, draft: Draft) -> Object:
        if not self._may_exec:
            self._leave_exec(self._missing_exec(draft), draft, None, Wrapper((), stdin=False, size=None))
            console.note("you may not create pods/exec, so the real pod would hold the command as its own")
        return super().dry_run(draft)

    def first_route(self, draft: Draft, wrapper: Wrapper) -> Route:
        if not self._may_exec:
            return self._leave_exec(self._missing_exec(draft), draft, None, wrapper)
        # A pod with containers from --overrides cannot be made a second time, so policy is asked before the first.
        if draft.self_starting_containers and self.session.options.repair:
            request = StreamRequest(draft.namespace, draft.name, draft.container, wrapper.argv(), tty=wrapper.tty)
            refusal = ask_about_stream(self.client, request).refusal
            if isinstance(refusal, StreamRefused):
                return self._leave_exec(refusal, draft, None, wrapper)
        return super().first_route(draft, wrapper)

    def route_after(
        self, refusal: StreamRefused, admitted: Draft, startup: ContainerStartup, wrapper: Wrapper
    ) -> Route:
        if not self.session.options.repair:
            if refusal.violation.engine != "rbac":
                refusal.hints.append("without --no-repair, the command runs as the container's own")
            raise refusal
        if admitted.self_starting_containers:
            names = ", ".join(admitted.self_starting_containers)
            refusal.hints.append(f"another pod would run {names} from --overrides again; use kubectl secure run")
            raise refusal
        route = self._without_exec
        if route:
            route.give_up_attach(refusal, admitted)
        else:
            route = self._leave_exec(refusal, admitted, startup.watch.name, wrapper)
        self.make_way(admitted)
        return route

    def _leave_exec(self, refusal: StreamRefused, draft: Draft, pod: str | None, wrapper: Wrapper) -> "WithoutExec":
        # Imported here, since most shells never need it.
        from kubectl_secure.session.without_exec import WithoutExec

        route = WithoutExec(self, wrapper, refusal)
        route.choose_stream(draft, pod)
        self._without_exec = route
        return route

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # The command has had its grace period already, unless it could not be reached.
        if not (self.command and self.command.may_be_running):
            self.removal_grace = 0
        super().__exit__(kind, error, traceback)

    def admit(self, draft: Draft) -> Admission:
        admission = super().admit(draft)
        self._selectors.refuse_if_selected(admission.returned)
        if self._without_exec and not self.client.read_only:
            self._without_exec.refuse_if_changed(admission)
        return admission

    def wait_until_usable(self, startup: ContainerStartup, keepalive: Keepalive | None) -> None:
        watch = startup.watch
        self.client.transport.warm_up(3)
        self._egress_notice = Background(lambda: _egress_notice(self.client, watch.pod))
        # The command has started with its container, so waiting would only hold back its output.
        if self._without_exec and self._without_exec.reads_log:
            return

        def waits_for_sidecars() -> bool:
            return watch.may_read_pod and bool(diagnosis.unready_sidecars(watch.pod, startup.container))

        # A mesh's proxy must be up before the command's first connection. That may outlast the first lease.
        if waits_for_sidecars():
            startup.wait(startup.has_started_or_is_hidden)
            if keepalive and watch.may_read_pod:
                keepalive.hold()
            startup.wait(lambda: not waits_for_sidecars())

    def show_notes(self, target: ContainerRef) -> None:
        # The prompt does not wait for this notice.
        if self._egress_notice and self._egress_notice.done_within(0) and self._egress_notice.result():
            console.note(self._egress_notice.result())
        if not self.session.options.remove:
            console.note(f"keeping the pod; remove it with: {self.delete_command}")

    def add_hints(self, failure: Failure) -> None:
        if not isinstance(failure, diagnosis.CannotPull):
            failure.hints.append("or start this image's own program with kubectl secure run")


def _egress_notice(client: Client, pod: Object) -> str:
    # Imported here, while the kubelet starts the pod and we would only be waiting.
    from kubectl_secure.reach.notices import egress_notice

    return egress_notice(client, pod)
