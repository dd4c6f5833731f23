"""What a repair is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.violation import Violation


class Candidate(dict[str, Any]):
    """New values for some of the settings in changes.py."""


class Guess(Candidate):
    """A candidate that the refusal did not state. It is removed again if the pod passes without it."""


@dataclass(frozen=True)
class RepairContext:
    violation: Violation
    refused: Draft
    # The same, with the repairs already made for the refusal's other violations.
    draft: Draft
    # The IDs on which the namespace's admitted pods agree, by setting. The first call sends a request.
    namespace_ids: Callable[[], Mapping[str, int]]


Repair = Callable[[RepairContext], Iterator[Candidate]]
