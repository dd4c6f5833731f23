"""How the pod is launched, watched and ended: probes, deadlines, and a Job where bare pods are banned."""

import math
import re
from collections.abc import Iterator

from kubectl_secure.refusals.prose import gist, probe_fields
from kubectl_secure.repair.fields.situation import Guess, Move, Situation

_HOUR = 3600
_SHORTEST_LIFE = 60
_UNITS = {"d": 24 * _HOUR, "h": _HOUR, "m": 60, "": 1}
_DURATION = re.compile(r"(?<![\w.-])(\d{1,7}) ?(?:(d|h|m)(?:ays?|ours?|rs?|in(?:ute)?s?)?\b)?", re.IGNORECASE)


def _seconds(situation: Situation) -> list[int]:
    """The durations that the text gives, longest first, each with the one below it in case the bound is strict."""
    found = _DURATION.findall(gist(situation.violation))[:3]
    numbers = sorted((int(number) * _UNITS[unit.lower()] for number, unit in found), reverse=True)
    return [value for number in numbers for value in (number, number - 1) if value >= 0]


def repair_probes(situation: Situation) -> Iterator[Move]:
    wanted = probe_fields(situation.violation)
    if re.search(r"\bor\b|at least one|\|\|", situation.violation.message):
        yield Move({wanted[0]: True})
    yield Move(dict.fromkeys(wanted, True))


def repair_deadline(situation: Situation) -> Iterator[Move]:
    """A lasting pod must not be given an end that nobody asked for."""
    draft = situation.draft
    if draft.purpose != "run":
        # Any tiny value passes a ceiling, and none may cut short the --timeout that the user gave.
        least = _SHORTEST_LIFE if draft.timeout is None else draft.timeout or math.inf
        usual = [8 * _HOUR, _HOUR, 600]
        if draft.timeout is not None:
            # At the deadline the kubelet grants the pod's grace period too, so the shorter one still lets a trap run.
            usual = [math.ceil(draft.timeout) + draft.grace_seconds, math.ceil(draft.timeout)]
        yield from (Move(deadline=seconds) for seconds in [*_seconds(situation), *usual] if seconds >= least)
        if draft.purpose == "shell":  # Its container also ends by itself.
            yield Guess(deadline=None)


def repair_grace(situation: Situation) -> Iterator[Move]:
    return (Move(grace=seconds) for seconds in [*_seconds(situation), 30, 10, 1])


def repair_bare_pod(_: Situation) -> Iterator[Move]:
    yield Move(job=True)
