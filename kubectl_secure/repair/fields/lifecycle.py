"""How the pod is launched, watched and ended: probes, deadlines, and a Job where bare pods are banned."""

import math
import re
from collections.abc import Iterator

from kubectl_secure.refusals.prose import probe_fields, relevant_text
from kubectl_secure.repair.fields.candidates import Candidate, Guess, RepairContext

_HOUR = 3600
_MIN_DEADLINE = 60
_UNITS = {"d": 24 * _HOUR, "h": _HOUR, "m": 60, "": 1}
_DURATION = re.compile(r"(?<![\w.-])(\d{1,7}) ?(?:(d|h|m)(?:ays?|ours?|rs?|in(?:ute)?s?)?\b)?", re.IGNORECASE)


def _seconds(context: RepairContext) -> list[int]:
    """The durations that the text gives, longest first, each with the one below it in case the bound is strict."""
    found = _DURATION.findall(relevant_text(context.violation))[:3]
    numbers = sorted((int(number) * _UNITS[unit.lower()] for number, unit in found), reverse=True)
    return [value for number in numbers for value in (number, number - 1) if value >= 0]


def repair_probes(context: RepairContext) -> Iterator[Candidate]:
    wanted = probe_fields(context.violation)
    if re.search(r"\bor\b|at least one|\|\|", context.violation.message):
        yield Candidate({wanted[0]: True})
    yield Candidate(dict.fromkeys(wanted, True))


def repair_deadline(context: RepairContext) -> Iterator[Candidate]:
    """The long-running pod of `run` never gets a deadline that the user did not ask for."""
    draft = context.draft
    if draft.purpose != "run":
        # The server would admit a uselessly short deadline, so there is a minimum: the user's --timeout if any.
        least = _MIN_DEADLINE if draft.timeout is None else draft.timeout or math.inf
        usual = [8 * _HOUR, _HOUR, 600]
        if draft.timeout is not None:
            # The server would admit a uselessly short deadline. None may be shorter than the user's --timeout.
            usual = [math.ceil(draft.timeout) + draft.grace_seconds, math.ceil(draft.timeout)]
        yield from (Candidate(deadline=seconds) for seconds in [*_seconds(context), *usual] if seconds >= least)
        if draft.purpose == "shell":  # Its container also ends by itself.
            yield Guess(deadline=None)


def repair_grace(context: RepairContext) -> Iterator[Candidate]:
    return (Candidate(grace=seconds) for seconds in [*_seconds(context), 30, 10, 1])


def repair_bare_pod(_: RepairContext) -> Iterator[Candidate]:
    yield Candidate(job=True)
