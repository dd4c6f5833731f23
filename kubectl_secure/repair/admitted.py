"""What comes of sending a draft: it is admitted, or its real write is refused."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubectl_secure.errors import Failure, Refused
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec.draft import Draft

if TYPE_CHECKING:
    from kubectl_secure.refusals.violation import Violation


@dataclass(frozen=True)
class Admission:
    """The draft to create, and the pod that the server would store for it."""

    draft: Draft
    returned: Object
    warnings: list[str]
    # Each change in words, with the violation that it repairs.
    repairs: "list[tuple[str, Violation]]" = field(default_factory=list)
    # False where a webhook could not judge a dry-run, so that only the create will tell.
    is_judged: bool = True


class WriteRefused(Refused):
    """A policy refused the real write of a draft, so nothing was created."""

    def __init__(self, failure: Failure, draft: Draft, violations: "list[Violation]") -> None:
        super().__init__(failure.message, *failure.hints)
        self.exit_code, self.outcome = failure.exit_code, failure.outcome
        self.failure = failure
        self.draft = draft
        self.violations = violations
