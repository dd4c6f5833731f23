"""`shell`: start a container idle and exec into it, which is both quicker and more exact than attaching."""

import contextlib
import os

from kubectl_secure.api.client import Client, Object
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream import StreamEnded
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import HOME, Draft
from kubectl_secure.rbac.identity import owner_mark
from kubectl_secure.rbac.permissions import Permission, lacking, may_stream
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import RemoteCommand
from kubectl_secure.session.entry import enter_when_started, why_cut
from kubectl_secure.session.exec_target import Place
from kubectl_secure.session.launcher import Launcher
from kubectl_secure.session.lifeline import Lifeline
from kubectl_secure.session.startup import Startup
from kubectl_secure.session.traffic import SelectorCheck
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal.console import console


def prepare_shell(launcher: Launcher, draft: Draft) -> None:
    """Fit the draft to what this user may do. The questions go out together, and warm the connections for later."""
    client, namespace = launcher.client, draft.namespace
    launcher.selector_check = SelectorCheck(client, draft.pod)
    may_exec = Background(lambda: may_stream(client, "exec", namespace, draft.name))
    if launcher.options.remove:
        may_attach = Background(lambda: may_stream(client, "attach", namespace, draft.name))
        lifetime.mark_throwaway(draft, owner_mark(client), os.urandom(8).hex())
        if not may_attach.result():
            lifetime.use_deadline_instead(draft)
    if not may_exec.result():
        raise lacking(client, Permission("create", "pods/exec"), namespace, "enter the pod", "shell")


def run_shell(launcher: Launcher, draft: Draft, wrapper: Wrapper) -> int:
    # The streams close only after the pod is removed, so that no container is seen to end by itself.
    with contextlib.ExitStack() as streams:
        try:
            return launcher.launch(draft, lambda draft, startup: _session(launcher, draft, startup, wrapper, streams))
        except (diagnosis.CannotExecute, diagnosis.ShellExited) as error:
            failure = diagnosis.no_shell(draft.main, error)
            failure.hints += ["or start this image's own program with kubectl secure run", *error.hints]
            raise failure from error


def _egress_notice(client: Client, pod: Object) -> str:
    # Imported here, while the kubelet starts the pod and we would only be waiting.
    from kubectl_secure.reach.own_pod import egress_notice

    return egress_notice(client, pod)


def _session(
    launcher: Launcher, draft: Draft, startup: Startup, wrapper: Wrapper, streams: contextlib.ExitStack
) -> int:
    monitor = startup.monitor
    lifeline = Lifeline(launcher.client, monitor.namespace, monitor.name, draft.container)
    streams.callback(lifeline.release)
    launcher.client.transport.warm_up(3)
    isolation = Background(lambda: _egress_notice(launcher.client, monitor.pod))

    def hold_lifeline() -> None:
        if lifetime.has_lifeline(draft):
            lifeline.hold()

    if monitor.sees_pod and diagnosis.unready_sidecars(monitor.pod, draft.container):
        # A mesh's proxy must be up before the command's first connection. That may outlast the first lease.
        startup.wait(lambda: startup.has_started() or not monitor.sees_pod)
        if monitor.sees_pod:
            hold_lifeline()
        startup.wait(lambda: not (monitor.sees_pod and diagnosis.unready_sidecars(monitor.pod, draft.container)))
    user = draft.main["securityContext"].get("runAsUser")
    if draft.keeps_environment and user and user != draft.copied_user:
        wrapper.default_home = HOME
    place = Place(monitor.pod, draft.container)
    command = RemoteCommand(launcher.client, place, wrapper, launcher.interrupts, draft.grace_seconds)
    streams.callback(command.close)
    try:
        with command:
            enter_when_started(command, startup)
            hold_lifeline()
            monitor.stop()
            # Now or never: the prompt must not wait for it, and the terminal is about to be raw.
            if isolation.done_within(0) and (notice := isolation.result()):
                console.note(notice)
            if not launcher.options.remove:
                console.note(f"keeping the pod; remove it with: {launcher.delete_command}")
            try:
                return command.relay()
            except StreamEnded as ending:
                failure = why_cut(ending, monitor, draft.container)
                if lifeline.refusal:
                    failure.hints.append(f"the attach that keeps the container alive had failed: {lifeline.refusal}")
                raise failure from ending
    finally:
        if command.may_be_running:
            # The container's main process passes the kubelet's SIGTERM on to the command.
            launcher.grace_seconds = draft.grace_seconds
