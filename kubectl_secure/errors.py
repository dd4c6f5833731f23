"""Every foreseeable fault, and the exit code that it ends in."""

from collections.abc import Collection


class Failure(Exception):
    """What happened and why, in one line, and the next thing to type."""

    exit_code: int
    outcome: str

    def __init__(self, message: str, *hints: str) -> None:
        super().__init__(message)
        self.message = message
        self.hints = list(hints)


class UsageError(Failure):
    """Bad flags, config or kubeconfig."""

    exit_code = 64
    outcome = "usage"


class InputError(Failure):
    """Input that cannot be read."""

    exit_code = 65
    outcome = "bad-input"


class Unavailable(Failure):
    """The cluster is unreachable, the pod cannot start, a stream was cut, or no verdict could be had."""

    exit_code = 69
    outcome = "unavailable"


class Refused(Failure):
    """Policy, quota or permissions said no."""

    exit_code = 77
    outcome = "refused"


class TimedOut(Failure):
    """`--timeout` ran out."""

    exit_code = 124
    outcome = "timeout"


class Interrupted(Failure):
    """A signal arrived, or the reader of our output went away."""

    outcome = "interrupted"

    def __init__(self, signal_number: int) -> None:
        super().__init__(f"interrupted by signal {signal_number}")
        self.exit_code = 128 + signal_number


def nearest(word: str, known: Collection[str]) -> str:
    """The end of a message about an unknown word: the nearest right one, or else all of them."""
    import difflib
    import re

    plain = {re.sub("[-_]", "", name).lower(): name for name in known}
    close = difflib.get_close_matches(re.sub("[-_]", "", word).lower(), plain, n=1)
    return f"did you mean {plain[close[0]]!r}?" if close else f"known: {', '.join(known) or 'none'}"
