"""The pod of a shell where exec is refused: the command is the container's own, under own_command.sh."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

from kubectl_secure.errors import Refused
from kubectl_secure.objects.fields import Object, find_container, literal
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.scripts import script_command


class Mode(Enum):
    """How the client reaches the command. All but the first are an attach."""

    LOG = "log"
    NO_INPUT = "none"
    PIPE = "pipe"
    TERMINAL = "terminal"


def with_own_command(shell: Draft, wrapper_argv: Sequence[str], mode: Mode, *, throwaway: bool) -> Draft:
    """Its stdin and terminal count as asked for, so that no repair takes the user's input away."""
    draft = replace(shell.copy(), asked=copy.deepcopy(shell.asked), starts_command=mode is Mode.LOG)
    streams: dict[str, bool] = {}
    if mode is not Mode.LOG:
        streams.update(stdin=True, stdinOnce=True)
    if mode is Mode.TERMINAL:
        streams.update(tty=True)
    for container in (draft.main, draft.asked_main):
        for key in ("args", "stdin", "stdinOnce", "tty"):
            container.pop(key, None)
        container.update(streams)

    seconds = None
    if throwaway:
        seconds = lifetime.container_seconds(draft)
        lifetime.limit_lifetime(draft)
    ending = "ends" if throwaway else "stays"
    command = script_command("own_command", mode.value, ending, draft.grace_seconds, seconds or 0, *wrapper_argv)
    draft.main["command"] = [literal(word) for word in command]
    return draft


def refuse_if_changed(draft: Draft, stored: Object) -> None:
    """A mutating policy could cut the command off from its input, or have it run again."""
    container = find_container(stored, draft.container) or {}
    for key in ("stdin", "tty"):
        if draft.main.get("stdin") and bool(container.get(key)) != bool(draft.main.get(key)):
            raise Refused(f"refused, since a mutating policy changes the container's {key}")
    restart = stored["spec"]["restartPolicy"]
    if restart != "Never":
        raise Refused(f"refused, since a mutating policy sets restartPolicy {restart}: the command could run twice")
