"""The shell scripts that run in pods, and the command lines that start them."""

from pathlib import Path

# main.sh ends if no heartbeat arrives within a lease. The first lease covers the time before the attach.
HEARTBEAT_SECONDS = 20
FIRST_LEASE_SECONDS = 120
LEASE_SECONDS = 30 * 60

_STOPPING = ("processes", "waiting", "stop_processes")
# The files whose functions each script calls.
_INCLUDES = {
    "main": (*_STOPPING, "discard_output", "idle"),
    "own_command": ("processes", "waiting", "log_records", "idle"),
    "stop_command": _STOPPING,
    "stop_container": ("processes",),
    "watch_client": (*_STOPPING, "discard_output"),
    "wrapper": ("discard_output",),
}


def script_command(name: str, *arguments: object, nonce: str = "") -> list[str]:
    """The command that runs a script. Its first line does nothing, and is how other scripts and `ps` know it."""
    title = f": kubectl-secure {name} {nonce}".strip()
    files = ("prelude", *_INCLUDES[name], name)
    text = "\n".join([title, *map(_code, files)])
    return ["sh", "-c", text, "kubectl-secure", *map(str, arguments)]


def _code(name: str) -> str:
    """Without comments and indentation, since the text goes into a URL or the pod, and `ps` shows it."""
    lines = Path(__file__).with_name(f"{name}.sh").read_text(encoding="utf-8").splitlines()
    stripped = (line.strip() for line in lines)
    return "\n".join(line for line in stripped if line and not line.startswith("#"))
