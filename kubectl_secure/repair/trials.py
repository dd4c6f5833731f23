"""Send changed pods as dry-runs, each only once, and count them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import Object, dig, effective
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.plan import Plan, apply_changes, fingerprint

# The kubelet gives a pod's user namespace this many IDs.
_USER_NAMESPACE_IDS = 65536


@dataclass(frozen=True)
class Answer:
    """What the server said to one dry-run. With nothing set, it found the pod invalid."""

    # The pod as the server would store it, if it admits it.
    stored: Object | None = None
    warnings: list[str] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    # The webhook that the pod reached, and that cannot judge a dry-run.
    unsupported: Violation | None = None
    # Why there is no answer.
    failure: Failure | None = None


# It may send them side by side.
SendDryRuns = Callable[[Sequence[Draft]], list[Answer]]


class Trials:
    def __init__(self, base: Draft, send: SendDryRuns) -> None:
        self.base = base
        self._send = send
        self._answers: dict[str, Answer] = {}
        self.dry_runs = 0
        self.round_trips = 0

    def remember(self, draft: Draft, answer: Answer) -> None:
        self._answers[fingerprint(draft)] = answer

    def draft(self, plan: Plan) -> Draft:
        return apply_changes(self.base, plan.values())

    def ask(self, plans: Sequence[Plan], *, again: bool = False) -> list[Answer]:
        drafts = [self.draft(plan) for plan in plans]
        keys = [fingerprint(draft) for draft in drafts]
        new = {key: draft for key, draft in zip(keys, drafts, strict=True) if again or key not in self._answers}
        self._answers |= {key: Answer() for key, draft in new.items() if not self._can_start(draft)}
        new = {key: draft for key, draft in new.items() if self._can_start(draft)}
        if new:
            self._answers |= dict(zip(new, self._send(list(new.values())), strict=True))
            self.dry_runs += len(new)
            self.round_trips += 1
        return [self._answers[key] for key in keys]

    def _can_start(self, draft: Draft) -> bool:
        """The server admits a user namespace with an ID outside it, and the runtime then fails."""
        if dig(draft.pod, "spec", "hostUsers") is not False or draft.purpose == "workload":
            return True
        ids = [effective(draft.pod, draft.main, name) or 0 for name in ("runAsUser", "runAsGroup", "fsGroup")]
        return max(ids) < _USER_NAMESPACE_IDS
