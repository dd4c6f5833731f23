"""What a repair is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.violation import Violation


class Move(dict[str, Any]):
    """New values for some knobs."""


class Guess(Move):
    """A move that the refusal did not call for in so many words. It is taken back if the pod passes without it."""


@dataclass(frozen=True)
class Situation:
    violation: Violation
    refused: Draft
    # The same, with the repairs already made for the refusal's other violations.
    draft: Draft
    # The IDs on which the namespace's admitted pods agree, by knob. Asking costs a request.
    peers: Callable[[], Mapping[str, int]]


Repair = Callable[[Situation], Iterator[Move]]
