"""Get a wrapped command running in a container that may not exist yet."""

import contextlib
import time

from kubectl_secure.cluster.client import Client, Object
from kubectl_secure.cluster.status import ApiError
from kubectl_secure.cluster.stream import StreamEnded, StreamRequest
from kubectl_secure.cluster.streams import is_not_there_yet, open_stream
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.session import diagnosis
from kubectl_secure.session.monitor import Monitor
from kubectl_secure.session.relay import WrappedProcess, cut_short
from kubectl_secure.session.startup import Startup
from kubectl_secure.session.wrapper import Wrapper

# Each try is an audit event, so they are blind only for a caller who cannot watch events.
_BLIND_TRIES = (0.3, 0.45, 0.7)
_STATUS_LOOKS = 10


def start_wrapped(client: Client, namespace: str, pod: str, container: str, wrapper: Wrapper) -> WrappedProcess:
    request = StreamRequest(namespace, pod, container, wrapper.argv(), tty=wrapper.tty, needs_eof=wrapper.needs_eof)
    return WrappedProcess(open_stream(client, request), wrapper)


def enter_when_started(client: Client, startup: Startup, wrapper: Wrapper) -> WrappedProcess:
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
            return start_wrapped(client, monitor.namespace, monitor.name, startup.container, wrapper)
        except (ApiError, StreamEnded) as error:
            if not is_not_there_yet(error.message) or diagnosis.last_end(monitor.pod, startup.container):
                raise never_ran(error, monitor.pod, startup.container) from error
        if startup.has_started():
            startup.wait(lambda: False, until=startup.elapsed + pause)
            pause = min(pause * 2, 5.0)


def never_ran(error: ApiError | StreamEnded, pod: Object, container: str) -> Failure:
    if isinstance(error, ApiError) and error.code in (401, 403):
        return error
    if isinstance(error, StreamEnded) and error.cut:
        return cut_short(error)
    if "(Forbidden)" in error.message or "denied the request" in error.message:
        return Refused(error.message)
    fault = diagnosis.cannot_execute(error.message) or diagnosis.stopped_from_outside(pod, container)
    return fault or Unavailable(f"cannot enter the container: {error.message}")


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
