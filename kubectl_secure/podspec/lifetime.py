"""What makes a throw-away pod end by itself, and what lets `cleanup` find it afterwards.

The container of a shell ends when its stdin closes, and the client holds that stdin through an attach. That attach is
the keepalive. Where it is not permitted, the pod gets a deadline instead.
"""

from kubectl_secure.objects.fields import Object, child, container_status, dig, literal
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.scripts import FIRST_LEASE_SECONDS, LEASE_SECONDS, script_command

OWNER = "kubectl-secure/owner"
CONTAINER = "kubectl-secure/container"
SESSION = "kubectl-secure/session"
# A readiness gate that nothing ever sets, so that no Service sends traffic to the pod.
NEVER_READY = "kubectl-secure/never-ready"

DEADLINE_SECONDS = 24 * 3600
# A little after our own timer, so that a client that is still there is the one to report the time-out.
_DEADLINE_MARGIN_SECONDS = 10


def idle(draft: Draft, seconds: int | None = None) -> None:
    """Keep the container running, with nothing to do, until it is told to stop or the time is up."""
    if seconds:
        _run_main_script(draft, "sleep", seconds)
    else:
        _run_main_script(draft, "sleep")
    for key in ("stdin", "stdinOnce"):
        draft.main.pop(key, None)


def run_while_attached(draft: Draft) -> None:
    """Keep the container running until the stdin that we hold attached closes or falls silent."""
    _run_main_script(draft, "stdin", FIRST_LEASE_SECONDS, LEASE_SECONDS)
    draft.main.update(stdin=True, stdinOnce=True)


def _run_main_script(draft: Draft, *arguments: object) -> None:
    command = script_command("main", draft.grace_seconds, *arguments)
    draft.main["command"] = [literal(word) for word in command]


def has_keepalive(draft: Draft) -> bool:
    """A stdin that is asked for carries the command's input."""
    holds_stdin = bool(draft.main.get("stdinOnce")) and not draft.asked_main.get("stdinOnce")
    return draft.purpose in ("shell", "debug") and holds_stdin


def use_deadline_instead(draft: Draft) -> None:
    """For where the keepalive cannot be held. An ephemeral container's pod is not ours to give a deadline."""
    idle(draft, container_seconds(draft))
    if draft.purpose != "debug":
        limit_lifetime(draft)


def container_seconds(draft: Draft) -> int | None:
    """When the container ends by itself: a little after the server's deadline, whose message for it is the clearer."""
    seconds = deadline_for(draft)
    return seconds and seconds + _DEADLINE_MARGIN_SECONDS


def limit_lifetime(draft: Draft) -> None:
    """The server's own bound, for a pod with no keepalive."""
    if seconds := deadline_for(draft):
        draft.pod["spec"].setdefault("activeDeadlineSeconds", seconds)


def deadline_for(draft: Draft) -> int | None:
    """It leaves room for the grace period. A timeout of 0 asks for no deadline."""
    if draft.timeout is None:
        return DEADLINE_SECONDS
    if draft.timeout == 0:
        return None
    return int(draft.timeout) + draft.grace_seconds + _DEADLINE_MARGIN_SECONDS


def mark_throwaway(draft: Draft, owner: str, session: str) -> None:
    child(draft.pod, "metadata", "annotations").update({OWNER: owner, CONTAINER: draft.container, SESSION: session})


def has_ended(pod: Object) -> bool:
    """Judged by our container, since a sidecar can keep the pod running for ever."""
    if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return True
    status = container_status(pod, dig(pod, "metadata", "annotations", CONTAINER))
    return pod["spec"]["restartPolicy"] == "Never" and dig(status, "state", "terminated") is not None
