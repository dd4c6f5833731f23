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
(left={FIRST_LEASE_SECONDS}; trap 'left={LEASE_SECONDS}' USR1
while [ $left -gt 0 ]; do sleep 10; [ $? = 127 ] && exit; left=$((left-10)); done; kill $$) &
while read -r _; do kill -USR1 $!; done"""
IDLE = "trap 'exit 0' TERM; while :; do sleep 3600 & wait $!; [ $? = 127 ] && exit 127; done"


def idle(container: Object) -> None:
    """Keep the container running, with nothing to do, until it is told to stop."""
    container["command"] = ["sh", "-c", IDLE]
    for key in ("stdin", "stdinOnce"):
        container.pop(key, None)


def hold_by_lifeline(container: Object) -> None:
    container |= {"command": ["sh", "-c", literal(LIFELINE)], "stdin": True, "stdinOnce": True}


def has_lifeline(draft: Draft) -> bool:
    return draft.purpose == "shell" and bool(draft.main.get("stdinOnce"))


def limit_lifetime(pod: Object, timeout: float | None) -> None:
    """The server's own bound, for a pod with no lifeline. A timeout of 0 asks for none."""
    if timeout != 0:
        # A little after our own timer, so that a living client is the one to report it.
        pod["spec"].setdefault("activeDeadlineSeconds", int(timeout) + 10 if timeout else DEADLINE_SECONDS)


def mark_throwaway(draft: Draft, owner: str, session: str) -> None:
    child(draft.pod, "metadata", "annotations").update({OWNER: owner, CONTAINER: draft.container, SESSION: session})


def has_ended(pod: Object) -> bool:
    """Judged by our container, since a sidecar can keep the pod running for ever."""
    if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return True
    status = container_status(pod, dig(pod, "metadata", "annotations", CONTAINER))
    return pod["spec"]["restartPolicy"] == "Never" and dig(status, "state", "terminated") is not None
