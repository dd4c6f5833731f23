"""End a session whose network has gone silent, where no ping can tell: a log, kubectl's stream, or queued stdin."""

import time

from kubectl_secure.api.transport import Transport
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.terminal.signals import Interrupts

QUIET_SECONDS = 20.0
LOST_SECONDS = 61.0


def is_lost(transport: Transport) -> bool:
    return time.monotonic() - transport.heard_at > LOST_SECONDS


def lost_a_connection_just_now(transport: Transport) -> bool:
    """kubectl exits with 0 when its connection is cut, so the fate of our own is the only evidence."""
    time.sleep(0.1)
    return time.monotonic() - transport.lost_at < 1


def watch_network(transport: Transport, interrupts: Interrupts) -> None:
    """Silence alone proves nothing, so it then tries a new connection, which needs no credential. Never returns."""
    while True:
        time.sleep(QUIET_SECONDS / 4)
        if time.monotonic() - transport.heard_at > QUIET_SECONDS:
            try:
                transport.probe()
            except Failure as error:
                if is_lost(transport):
                    silence = f"nothing has come from the cluster for {LOST_SECONDS:g} s"
                    interrupts.abort(Unavailable(f"{silence}, so the output may be incomplete ({error.message})"))
