"""Short execs of our own beside a session: to ask a container something, or to leave no process behind in it."""

import contextlib
import time
from collections.abc import Callable

from kubectl_secure.cluster.client import Client
from kubectl_secure.cluster.parallel import Background
from kubectl_secure.cluster.stream import STDOUT, StreamEnded, StreamRequest
from kubectl_secure.cluster.streams import open_stream
from kubectl_secure.errors import Failure
from kubectl_secure.session.exec_target import Place
from kubectl_secure.session.relay import QUIET_SECONDS, WrappedProcess

ERRAND_SECONDS = 10.0
_RELEASE_SECONDS = 1.0
_ANSWER_BYTES = 2**16

# A pid may have passed to another process, so the wrapper must still have its nonce on its command line.
_IF_OURS = 'w=$1; read -r line </proc/$w/cmdline; case $line in *"$2"*) ;; *) exit 0;; esac\n'
_RELEASE = _IF_OURS + "kill $w; exit 0"
# An interactive shell and its foreground job have process groups of their own, and expect SIGHUP.
# The wrapper is spared SIGKILL for 2 s, so that it can reap the command.
_STOP = (
    _IF_OURS
    + """\
others=; for file in /proc/[0-9]*/stat; do
read -r line <$file && set -- ${line##*) } && [ "$2" = $w ] || continue
for group in $3 $6; do [ $group -gt 1 ] && [ $group != $w ] && others="$others -$group"; done
done
kill -TERM -$w; kill -HUP $others; echo
for _ in 0 1 2 3 4 5 6 7 8 9; do sleep 0.2 || sleep 1; kill $w || break; done
kill -KILL -$w $others; exit 0"""
)


def errand(
    client: Client, place: Place, script: str, *words: str, heard: Callable[[], None] | None = None
) -> str | None:
    """What the script printed, or None if it did not run to an end in time. `heard` is called when it prints."""

    def run() -> str | None:
        said = b""
        request = StreamRequest(*place.names, ("sh", "-c", script, "kubectl-secure", *words), stdin=False)
        try:
            with contextlib.closing(open_stream(client, request)) as stream:
                while len(said) < _ANSWER_BYTES:
                    if (piece := stream.read(QUIET_SECONDS)) and piece[0] == STDOUT:
                        said += piece[1]
                        if heard:
                            heard()
        except StreamEnded as ending:
            return None if ending.exit_code is None else said.decode(errors="replace")
        except Failure:
            pass
        return None

    running = Background(run)
    return running.result() if running.done_within(ERRAND_SECONDS) else None


def release(client: Client, place: Place, process: WrappedProcess) -> None:
    """Let the wrapper go after the command's end. What the command left in the background stays, as with kubectl."""
    if process.wrapper.needs_eof:
        process.stream.close()
        errand(client, place, _RELEASE, str(process.pid), process.wrapper.nonce)
        return

    def send_line() -> None:
        process.stream.write(b"\n")
        # Closing at once could discard the line. A background process can hold the stream open for ever.
        deadline = time.monotonic() + _RELEASE_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            process.stream.read(left)

    Background(send_line).done_within(_RELEASE_SECONDS)


def stop(client: Client, place: Place, process: WrappedProcess) -> bool:
    """End the command's process group. Its stdin is closed only then, or it would act on half of its input."""
    words = str(process.pid), process.wrapper.nonce
    return errand(client, place, _STOP, *words, heard=process.stream.close) is not None
