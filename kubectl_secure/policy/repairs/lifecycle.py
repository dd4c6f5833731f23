"""How the pod is launched, watched and ended: probes, deadlines, and a Job where bare pods are banned."""

import re
from collections.abc import Iterator

from kubectl_secure.policy.pods import dig
from kubectl_secure.policy.reading import gist, probe_fields
from kubectl_secure.policy.repairs.situation import Guess, Move, Situation

_HOUR = 3600


def _seconds(situation: Situation) -> list[int]:
    """Each number that the text gives, and the one below it, in case the bound is strict."""
    found = re.findall(r"(?<![\w.-])(\d{1,7}) ?(h|m)?", gist(situation.violation))[:3]
    numbers = [int(number) * {"h": _HOUR, "m": 60, "": 1}[unit] for number, unit in found]
    return [value for number in numbers if number > 1 for value in (number, number - 1)]


def repair_probes(situation: Situation) -> Iterator[Move]:
    wanted = probe_fields(situation.violation)
    if re.search(r"\bor\b|at least one|\|\|", situation.violation.message):
        yield Move({wanted[0]: True})
    yield Move(dict.fromkeys(wanted, True))


def repair_deadline(situation: Situation) -> Iterator[Move]:
    """A lasting pod must not be given an end that nobody asked for."""
    if situation.draft.purpose != "run":
        if dig(situation.draft.pod, "spec", "activeDeadlineSeconds") is None and not _seconds(situation):
            yield Move(deadline=8 * _HOUR)
        yield from (Move(deadline=seconds) for seconds in [*_seconds(situation), _HOUR])
        if situation.draft.purpose == "shell":  # Its container also ends by itself.
            yield Guess(deadline=None)


def repair_grace(situation: Situation) -> Iterator[Move]:
    return (Move(grace=seconds) for seconds in [*_seconds(situation), 30])


def repair_bare_pod(_: Situation) -> Iterator[Move]:
    yield Move(job=True)
