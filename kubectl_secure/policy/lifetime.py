"""What makes a throw-away pod end by itself, and what lets `cleanup` find it afterwards."""

from kubectl_secure.policy.draft import Draft
from kubectl_secure.policy.pods import Object, child, container_status, dig, literal

OWNER = "kubectl-secure/owner"
CONTAINER = "kubectl-secure/container"
SESSION = "kubectl-secure/session"

HEARTBEAT_SECONDS = 20
FIRST_LEASE_SECONDS = 120
LEASE_SECONDS = 30 * 60
DEADLINE_SECONDS = 24 * 3600

# Process 1 of a shell pod. It ends when the stdin that we hold attached does. A client that dies before it attaches,
# or drops off the network in silence, sends no EOF, so a watchdog also counts down a lease that each line renews.
# dash has no `read -t`.
LIFELINE = f"""\
trap 'exit 0' TERM; trap '' USR1
(left={FIRST_LEASE_SECONDS}; trap 'left={LEASE_SECONDS}' USR1; trap exit TERM
while [ $left -gt 0 ]; do sleep 10; [ $? = 127 ] && exit; left=$((left-10)); done; kill $$) &
while read -r _; do kill -USR1 $!; done"""
# An ephemeral container shares its target's processes, so its own do not end with its first. They are known by
# their mount namespace.
_EACH_OF_OURS = (
    "for p in /proc/[0-9]*; do [ $p != /proc/$$ ] && [ $p/ns/mnt -ef /proc/$$/ns/mnt ] && kill -%s ${p#/proc/}; done"
)
# It waits for its own children first, since the target's first process may never reap them.
_SWEEP = f"trap 'exec 2>/dev/null; {_EACH_OF_OURS % 'TERM'}; wait; {_EACH_OF_OURS % 'KILL'}; exit 0' EXIT\n"
END_CONTAINER = f"{_EACH_OF_OURS % 'TERM'} 2>/dev/null; exit 0"


def idle(container: Object, seconds: int | None = None, *, sweep: bool = False) -> None:
    """Keep the container running, with nothing to do, until it is told to stop or the time is up."""
    wait = (
        f"sleep {seconds} & wait $!" if seconds else "while :; do sleep 3600 & wait $!; [ $? = 127 ] && exit 127; done"
    )
    container["command"] = ["sh", "-c", literal(f"{_SWEEP if sweep else ''}trap 'exit 0' TERM; {wait}")]
    for key in ("stdin", "stdinOnce"):
        container.pop(key, None)


def hold_by_lifeline(container: Object, *, sweep: bool = False) -> None:
    script = literal((_SWEEP if sweep else "") + LIFELINE)
    container |= {"command": ["sh", "-c", script], "stdin": True, "stdinOnce": True}


def has_lifeline(draft: Draft) -> bool:
    return draft.purpose in ("shell", "debug") and bool(draft.main.get("stdinOnce"))


def use_deadline_instead(draft: Draft) -> None:
    """For where the lifeline cannot be held. An ephemeral container's pod is not ours to give a deadline."""
    seconds = _deadline(draft.timeout)
    # A little later than the server, whose word for it is the clearer.
    idle(draft.main, seconds and seconds + 10, sweep=draft.purpose == "debug")
    if draft.purpose != "debug":
        limit_lifetime(draft)


def limit_lifetime(draft: Draft) -> None:
    """The server's own bound, for a pod with no lifeline."""
    if seconds := _deadline(draft.timeout):
        draft.pod["spec"].setdefault("activeDeadlineSeconds", seconds)


def _deadline(timeout: float | None) -> int | None:
    """A little after our own timer, so that a living client is the one to report it. A timeout of 0 asks for none."""
    return DEADLINE_SECONDS if timeout is None else int(timeout) + 10 if timeout else None


def mark_throwaway(draft: Draft, owner: str, session: str) -> None:
    child(draft.pod, "metadata", "annotations").update({OWNER: owner, CONTAINER: draft.container, SESSION: session})


def has_ended(pod: Object) -> bool:
    """Judged by our container, since a sidecar can keep the pod running for ever."""
    if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return True
    status = container_status(pod, dig(pod, "metadata", "annotations", CONTAINER))
    return pod["spec"]["restartPolicy"] == "Never" and dig(status, "state", "terminated") is not None
