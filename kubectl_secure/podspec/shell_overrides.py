"""Refuse the `shell --overrides` that a shell could not honour, since it sets those fields itself."""

from kubectl_secure.errors import UsageError
from kubectl_secure.objects.fields import Object, containers, dig
from kubectl_secure.podspec import lifetime

_COMMAND_HINT = "put your command after --, or make it the container's own with kubectl secure run"
_STREAMS_HINT = "leave it out; -i and -t set the streams of your command"
_RESTART_HINT = "leave it out, or use kubectl secure run --restart"
# The container runs a script of ours, which ends when the stdin that we hold attached closes.
_CONTAINER_FIELDS = {
    "command": _COMMAND_HINT,
    "args": _COMMAND_HINT,
    "stdin": _STREAMS_HINT,
    "stdinOnce": _STREAMS_HINT,
    "tty": _STREAMS_HINT,
    "restartPolicy": _RESTART_HINT,
    "restartPolicyRules": _RESTART_HINT,
}


def refuse_conflicts_with_shell(pod: Object, container: Object, grace_seconds: int) -> None:
    """`pod` has the overrides in it and nothing of ours yet. `container` is the one that the command is to run in."""
    spec = pod["spec"]
    for each in containers(pod):
        if not each.get("image"):
            raise UsageError(
                f"--overrides leaves container {each['name']!r} without an image",
                f"a patch for the shell's own container names it {container['name']!r}, "
                "and with --override-type=merge gives all of it",
            )
    if container not in spec["containers"]:
        raise UsageError(f"--overrides must leave container {container['name']!r} in spec.containers")
    for field, hint in _CONTAINER_FIELDS.items():
        if field in container:
            raise _conflict(f"{field} of container {container['name']!r}", hint)
    if spec.get("restartPolicy", "Never") != "Never":
        raise _conflict("restartPolicy", _RESTART_HINT)
    if spec.get("terminationGracePeriodSeconds", grace_seconds) != grace_seconds:
        raise _conflict("terminationGracePeriodSeconds", "use --grace-period SECONDS")
    for key in (lifetime.OWNER, lifetime.CONTAINER, lifetime.SESSION):
        if dig(pod, "metadata", "annotations", key) is not None:
            raise _conflict(f"annotation {key}", "leave it out; cleanup finds a pod by it")


def _conflict(what: str, hint: str) -> UsageError:
    return UsageError(f"--overrides cannot set {what}, which a shell relies on", hint)
