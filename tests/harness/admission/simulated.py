"""Run the search with no cluster, against rules that are Python functions.

They answer as a ValidatingAdmissionPolicy does, with only the first that fails.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

from kubectl_secure.podspec.build import PodRequest, build_pod
from kubectl_secure.podspec.controllers import pod_of
from kubectl_secure.podspec.job import job_for
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.refusals.parse import parse_refusal
from kubectl_secure.repair.advice import refusal_failure
from kubectl_secure.repair.remedies import read
from kubectl_secure.repair.search import Search
from kubectl_secure.repair.trials import Answer, Trials

# Whether a pod complies, and the message if it does not.
Rule = tuple[Callable[[dict], object], str]


@dataclass
class Facts:
    ids: dict[str, int] = field(default_factory=dict)
    accounts: list[str] = field(default_factory=list)

    def usual_ids(self):
        return self.ids

    def service_accounts(self):
        return self.accounts

    def classes(self, _):
        return []

    def standing_requirements(self):
        return []


@dataclass
class Simulation:
    # None if it was refused.
    pod: dict | None
    hints: list[str]
    dry_runs: int
    round_trips: int


def shell_draft(**options):
    options = PodOptions(**{"image": "registry.invalid/tools:1"} | options)
    return build_pod(PodRequest("secure-shell-0a1b2c3d", "team", options, throwaway=True, grace_seconds=30))


def search(base, judge: Callable[[object], list[str]], facts=None):
    """`judge` gives the server's refusals of a draft. Returns the outcome and the trials."""

    def send(drafts):
        refusals = [[each for text in judge(draft) for each in parse_refusal(text)] for draft in drafts]
        pairs = zip(drafts, refusals, strict=True)
        return [Answer(violations=found) if found else Answer(stored=draft.pod) for draft, found in pairs]

    trials = Trials(base, send)
    return Search(trials, lambda violations: list(map(read, violations)), facts or Facts()).run(), trials


def as_sent(draft) -> dict:
    if draft.via_job:
        return pod_of(job_for(draft.pod, draft.job_spec) | {"metadata": {"name": draft.name, "uid": "u"}}, "team")
    return copy.deepcopy(draft.pod)


def simulate(*rules: Rule, facts=None, **options) -> Simulation:
    def judge(draft):
        broken = [message for complies, message in rules if not complies(as_sent(draft))]
        return [f"ValidatingAdmissionPolicy 'p' with binding 'b' denied request: {message}" for message in broken[:1]]

    base = shell_draft(**options)
    outcome, trials = search(base, judge, facts)
    if outcome.blockers or outcome.advice:
        hints = refusal_failure(base, outcome.blockers, outcome.plan).hints
        return Simulation(None, hints, trials.dry_runs, trials.round_trips)
    return Simulation(as_sent(trials.draft(outcome.plan)), [], trials.dry_runs, trials.round_trips)
