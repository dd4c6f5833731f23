"""`exec` in a container that is someone else's: exact where it has a shell, and with nothing left behind."""

import contextlib

from kubectl_secure.access.permissions import Permission, lacking
from kubectl_secure.cluster.client import Client, api_path
from kubectl_secure.cluster.parallel import Background
from kubectl_secure.cluster.status import ApiError
from kubectl_secure.cluster.stream import StreamEnded, StreamRequest
from kubectl_secure.cluster.streams import is_not_there_yet, open_stream
from kubectl_secure.console import console
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.session import diagnosis, exec_errands
from kubectl_secure.session.entry import never_ran, start_wrapped
from kubectl_secure.session.exec_target import Place
from kubectl_secure.session.relay import WrappedProcess, connected_input, copy_output, cut_short
from kubectl_secure.session.signals import Interrupts
from kubectl_secure.session.watchdog import is_lost, lost_a_connection_just_now
from kubectl_secure.session.wrapper import Wrapper

_LATE_START_SECONDS = 5.0


class NeedsImage(Unavailable):
    """Nothing was run, and nothing can be without another image."""


def run_in_place(client: Client, place: Place, wrapper: Wrapper, interrupts: Interrupts) -> int:
    # In the background, so that an interruption now can still learn which process to end.
    starting = Background(lambda: start_wrapped(client, *place.names, wrapper))
    try:
        process = starting.result()
    except (ApiError, StreamEnded) as error:
        if not (isinstance(error, StreamEnded) and not error.cut and diagnosis.lacks_shell(error.message)):
            raise _not_entered(client, error, place) from error
    except Failure:
        _warn_still_running(place)  # The request may have arrived.
        raise
    except BaseException:
        with contextlib.suppress(Failure, StreamEnded):
            _stop(client, place, starting.result() if starting.done_within(_LATE_START_SECONDS) else None, interrupts)
        raise
    else:
        with contextlib.closing(process.stream):
            return _run_wrapped(client, place, process, interrupts)
    if not wrapper.command:
        raise NeedsImage(f"container {place.container} has no shell")
    return _run_bare(client, place, wrapper, interrupts)


def _run_wrapped(client: Client, place: Place, process: WrappedProcess, interrupts: Interrupts) -> int:
    try:
        code = process.relay(interrupts)
    except StreamEnded as ending:
        raise _cut(ending, place) from ending
    except BaseException:
        _stop(client, place, process, interrupts)
        raise
    interrupts.disarm()
    exec_errands.release(client, place, process)
    return code


def _stop(client: Client, place: Place, process: WrappedProcess | None, interrupts: Interrupts) -> None:
    interrupts.disarm()
    if not process or is_lost(client.transport) or not exec_errands.stop(client, place, process):
        _warn_still_running(place)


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
        _warn_still_running(place)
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
        _warn_still_running(place)
    return failure


def _warn_still_running(place: Place) -> None:
    console.warn(f"the command may still be running in container {place.container} of pod {place.name}")
