"""`exec` in a container that is someone else's: exact where it has a shell, and with nothing left behind."""

import contextlib

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.stream import StreamEnded, StreamRequest
from kubectl_secure.api.streams import is_not_there_yet, open_stream
from kubectl_secure.api.watchdog import lost_a_connection_just_now
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.rbac.permissions import Permission, lacking
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import RemoteCommand, proves_nothing_ran, warn_still_running
from kubectl_secure.session.entry import never_ran
from kubectl_secure.session.exec_target import Place
from kubectl_secure.session.relay import connected_input, copy_output, cut_short
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts


class NeedsImage(Unavailable):
    """Nothing was run, and nothing can be without another image."""


def run_in_place(client: Client, place: Place, wrapper: Wrapper, interrupts: Interrupts, grace: int) -> int:
    with RemoteCommand(client, place, wrapper, interrupts, grace) as command:
        try:
            command.start()
        except (ApiError, StreamEnded) as error:
            if not _shows_there_is_no_shell(error):
                raise _not_entered(client, error, place) from error
        else:
            try:
                return command.relay()
            except StreamEnded as ending:
                raise _cut(ending, place) from ending
    if not wrapper.command:
        raise NeedsImage(f"container {place.container} has no shell")
    return _run_bare(client, place, wrapper, interrupts)


def _shows_there_is_no_shell(error: ApiError | StreamEnded) -> bool:
    """sh could not be started, or it exited without running our script, as nologin and false do."""
    if isinstance(error, ApiError) or not proves_nothing_ran(error):
        return False
    # A code of 128 or more is that of a signal, which the container's end sends.
    exited_by_itself = error.exit_code is not None and error.exit_code < 128
    return exited_by_itself or diagnosis.lacks_shell(error.message)


def _run_bare(client: Client, place: Place, wrapper: Wrapper, interrupts: Interrupts) -> int:
    console.debug("the container has no sh, so the command runs without the wrapper")
    request = StreamRequest(*place.names, wrapper.command, wrapper.stdin, tty=wrapper.tty, needs_eof=wrapper.needs_eof)
    Background(lambda: _hold_a_connection(client, place))
    try:
        with (
            contextlib.closing(open_stream(client, request)) as stream,
            connected_input(stream, interrupts, stdin=wrapper.stdin, tty=wrapper.tty),
        ):
            ending = copy_output(stream)
    except ApiError as error:
        raise _not_entered(client, error, place) from error
    except BaseException:
        warn_still_running(place)
        raise
    if ending.cut or (ending.relayed and not ending.exit_code and lost_a_connection_just_now(client.transport)):
        raise _cut(ending, place)
    if ending.exit_code is not None:
        return ending.exit_code
    failure = _not_entered(client, ending, place)
    if isinstance(failure, diagnosis.CannotExecute) and failure.exit_code == 127:
        failure = NeedsImage(f"{failure.message}, and container {place.container} has no shell")
        failure.exit_code = 127
    raise failure


def _hold_a_connection(client: Client, place: Place) -> None:
    """A witness to a cut, in case it is kubectl that carries the stream."""
    query = {"watch": "true", "fieldSelector": f"metadata.name={place.name}", "timeoutSeconds": str(7 * 24 * 3600)}
    for _ in client.follow(api_path("pods", place.namespace), query):
        pass


def _not_entered(client: Client, error: ApiError | StreamEnded, place: Place) -> Failure:
    if isinstance(error, StreamEnded) and error.cut:
        return _cut(error, place)
    # How the container ended before its last restart is no reason for this fault, so its status is left out.
    failure = never_ran(error, place.pod | {"status": {}}, place.container)
    if failure.exit_code == Refused.exit_code and 'resource "pods/exec"' in failure.message:
        return lacking(client, Permission("create", "pods/exec"), place.namespace, "enter the pod")
    stopped = is_not_there_yet(error.message) or not diagnosis.is_running(place.pod, place.container)
    if stopped and failure.exit_code == Unavailable.exit_code:
        return place.not_running()
    return failure


def _cut(ending: StreamEnded, place: Place) -> Failure:
    failure = cut_short(ending)
    if ending.exit_code:
        failure.hints.append(f"the container may have stopped: kubectl describe pod -n {place.namespace} {place.name}")
    else:
        warn_still_running(place)
    return failure
