"""Get a wrapped command running in a container that may not exist yet."""

import contextlib
import time

from kubectl_secure.api.client import Object
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.stream import StreamEnded
from kubectl_secure.api.streams import is_not_there_yet
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import RemoteCommand
from kubectl_secure.session.monitor import Monitor
from kubectl_secure.session.relay import cut_short
from kubectl_secure.session.startup import Startup

# Each try is an audit event, so they are blind only for a caller who cannot watch events.
_BLIND_TRIES = (0.3, 0.45, 0.7)
_STATUS_LOOKS = 10
_STATUS_LAG_SECONDS = 5.0


class NotEntered(Unavailable):
    """An exec failed, and its error does not give the cause."""


def enter_when_started(command: RemoteCommand, startup: Startup) -> None:
    """Tries again only on an answer that proves nothing was run."""
    monitor = startup.monitor
    blind, pause = list(_BLIND_TRIES), 0.05

    def due() -> bool:
        return startup.has_started() or (not monitor.sees_events and bool(blind or not monitor.sees_pod))

    while True:
        startup.wait(due)
        if not startup.has_started():
            startup.wait(startup.has_started, until=blind.pop(0) if blind else startup.elapsed + 1)
        try:
            command.start()
            return
        except (ApiError, StreamEnded) as error:
            if not is_not_there_yet(error.message) or diagnosis.last_end(monitor.pod, startup.container):
                raise _why_not_entered(error, startup) from error
        if startup.has_started():
            startup.wait(lambda: False, until=startup.elapsed + pause)
            pause = min(pause * 2, 5.0)


def _why_not_entered(error: ApiError | StreamEnded, startup: Startup) -> Failure:
    """An exec in a container that has just failed or ended says little. The status says why, a moment later."""
    monitor, container = startup.monitor, startup.container
    failure = never_ran(error, monitor.pod, container)
    if not isinstance(failure, NotEntered):
        return failure

    def has_ended() -> bool:
        return diagnosis.last_end(monitor.pod, container) is not None

    monitor.wait(lambda: has_ended() or monitor.gone or not monitor.sees_pod, _STATUS_LAG_SECONDS)
    if fault := diagnosis.fatal_fault(monitor.pod, [], container):
        return fault
    if end := diagnosis.last_end(monitor.pod, container):
        return diagnosis.ShellExited(f"sh ended at once, with code {end['exitCode']}")
    return failure


def never_ran(error: ApiError | StreamEnded, pod: Object, container: str) -> Failure:
    if isinstance(error, ApiError) and error.code in (401, 403):
        return error
    if isinstance(error, StreamEnded) and error.cut:
        return cut_short(error)
    if "(Forbidden)" in error.message or "denied the request" in error.message:
        return Refused(error.message)
    fault = diagnosis.cannot_execute(error.message) or diagnosis.stopped_from_outside(pod, container)
    return fault or NotEntered(f"cannot enter the container: {error.message}")


def why_cut(ending: StreamEnded, monitor: Monitor, container: str) -> Failure:
    """The pod's status may know more than the stream does, and takes a moment to say so."""
    with contextlib.suppress(Failure):
        for _ in range(0 if ending.cut else _STATUS_LOOKS):
            monitor.refresh()
            if monitor.gone:
                return Unavailable("the pod was deleted by someone else")
            if not monitor.sees_pod or diagnosis.last_end(monitor.pod, container):
                break
            time.sleep(0.3)
    return diagnosis.stopped_from_outside(monitor.pod, container) or cut_short(ending)
