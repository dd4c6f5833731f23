"""`exec`: run a command in a container that is already there, and leave no process of ours in it."""

import contextlib
from dataclasses import replace

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.stream_interface import StreamEnded, StreamRequest
from kubectl_secure.api.streams import is_container_missing, open_stream
from kubectl_secure.api.watchdog import lost_a_connection_just_now, watch_network
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.rbac.permissions import missing_permission_error
from kubectl_secure.rbac.roles import Permission
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import RemoteCommand, explain_failed_exec, proves_nothing_ran, warn_still_running
from kubectl_secure.session.context import Session, UserCommand
from kubectl_secure.session.relay import connected_input, copy_output, stream_was_cut
from kubectl_secure.session.target import ContainerRef, find_target, warn_of_elevated_access
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts


class NeedsImage(Unavailable):
    """Nothing was run, and nothing can be without another image."""


def find_exec_target(session: Session, reference: str, namespace: str | None, container: str | None) -> ContainerRef:
    client, report = session.client, session.report
    report.namespace = namespace or client.target.namespace
    target = find_target(client, reference, namespace, container, session.options.start_timeout)
    report.pod = target.name
    report.removed = False
    Background(lambda: watch_network(client.transport, session.interrupts))
    warn_of_elevated_access(client, target)
    return target


def run_exec(session: Session, target: ContainerRef, options: PodOptions, command: UserCommand) -> int:
    """In the target itself, or with an image in an ephemeral container. Returns the command's exit code."""
    if not options.image:
        try:
            return _run_in_place(session, target, Wrapper.for_command(command, container_stays=True))
        except NeedsImage as failure:
            # Imported only where they are needed, since a plain `exec` must start as fast as it can.
            from kubectl_secure.session.ephemeral import offer_image

            options = replace(options, image=offer_image(session, target, failure))
    from kubectl_secure.session.ephemeral import run_ephemeral

    return run_ephemeral(session, target, options, command)


def _run_in_place(session: Session, target: ContainerRef, wrapper: Wrapper) -> int:
    client = session.client
    with RemoteCommand(session, target, wrapper) as command:
        try:
            command.start()
        except (ApiError, StreamEnded) as error:
            if not _shows_there_is_no_shell(error):
                raise _explain_not_entered(client, error, target) from error
        else:
            try:
                return command.relay()
            except StreamEnded as ending:
                raise _explain_cut(ending, target) from ending
    if not wrapper.command:
        raise NeedsImage(f"container {target.container} has no shell")
    return _run_without_wrapper(client, target, wrapper, session.interrupts)


def _shows_there_is_no_shell(error: ApiError | StreamEnded) -> bool:
    """sh could not be started, or it exited without running our script, as nologin and false do."""
    if isinstance(error, ApiError) or not proves_nothing_ran(error):
        return False
    # A code of 128 or more is that of a signal, which the container's end sends.
    exited_by_itself = error.exit_code is not None and error.exit_code < 128
    return exited_by_itself or diagnosis.lacks_shell(error.message)


def _run_without_wrapper(client: Client, target: ContainerRef, wrapper: Wrapper, interrupts: Interrupts) -> int:
    console.debug("the container has no sh, so the command runs without the wrapper")
    request = StreamRequest(*target.names, wrapper.command, wrapper.stdin, tty=wrapper.tty, needs_eof=wrapper.needs_eof)
    Background(lambda: _hold_a_connection(client, target))
    try:
        with (
            contextlib.closing(open_stream(client, request)) as stream,
            connected_input(stream, interrupts, stdin=wrapper.stdin, tty=wrapper.tty),
        ):
            ending = copy_output(stream)
    except ApiError as error:
        raise _explain_not_entered(client, error, target) from error
    except BaseException:
        warn_still_running(target)
        raise
    kubectl_reports_success = ending.relayed and not ending.exit_code
    if ending.cut or (kubectl_reports_success and lost_a_connection_just_now(client.transport)):
        raise _explain_cut(ending, target)
    if ending.exit_code is not None:
        return ending.exit_code
    failure = _explain_not_entered(client, ending, target)
    if isinstance(failure, diagnosis.CannotExecute) and failure.exit_code == 127:
        failure = NeedsImage(f"{failure.message}, and container {target.container} has no shell")
        failure.exit_code = 127
    raise failure


def _hold_a_connection(client: Client, target: ContainerRef) -> None:
    """Where kubectl carries the stream it reports no cut, so we hold a connection of our own that would be cut too."""
    query = {"watch": "true", "fieldSelector": f"metadata.name={target.name}", "timeoutSeconds": str(7 * 24 * 3600)}
    for _ in client.follow(api_path("pods", target.namespace), query):
        pass


def _explain_not_entered(client: Client, error: ApiError | StreamEnded, target: ContainerRef) -> Failure:
    if isinstance(error, StreamEnded) and error.cut:
        return _explain_cut(error, target)
    # How the container ended before its last restart is no reason for this fault, so its status is left out.
    failure = explain_failed_exec(error, target.pod | {"status": {}}, target.container)
    if failure.exit_code == Refused.exit_code and 'resource "pods/exec"' in failure.message:
        return missing_permission_error(client, Permission("create", "pods/exec"), target.namespace, "enter the pod")
    stopped = is_container_missing(error.message) or not diagnosis.is_running(target.pod, target.container)
    if stopped and failure.exit_code == Unavailable.exit_code:
        return target.not_running()
    return failure


def _explain_cut(ending: StreamEnded, target: ContainerRef) -> Failure:
    failure = stream_was_cut(ending)
    if ending.exit_code:
        failure.hints.append(
            f"the container may have stopped: kubectl describe pod -n {target.namespace} {target.name}"
        )
    else:
        warn_still_running(target)
    return failure
