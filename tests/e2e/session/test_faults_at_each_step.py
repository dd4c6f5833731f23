"""Each request of a session meets each fault, once and for good. ALL_FAULTS=1 leaves no case out."""

import itertools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tests.harness.cluster.messages import Reply
from tests.harness.cluster.proxy import LOSE_REPLY, Proxy
from tests.harness.ledger import INPUT, Ledger, assert_cleanup_finds_the_rest, left


class Cut(Reply):
    def encode(self) -> bytes:
        return b""  # The proxy closes a connection on which it is given nothing to send.


class Stall(Reply):
    def encode(self) -> bytes:
        return b"HTTP"  # The rest never comes.


FAULTS = {
    "stall": Stall(0),
    "cut": Cut(0),
    "lost": LOSE_REPLY,
    "500": Reply(500),
    "429": Reply(429, headers={"Retry-After": "0"}),
}
# Those that wait longest come first, so that the others run meanwhile.
STEPS = {
    "log": r"/log\?",
    "attach": r"/attach\?",
    "watch": r"watch=true",
    "delete": r"^DELETE ",
    "exec": r"/exec\?",
    "create": r"^POST \S+/pods\?(?!.*dryRun)",
    "dry-run": r"dryRun=All",
    "access": r"/selfsubjectaccessreviews",
    "identity": r"/selfsubjectreviews",
}


@dataclass(frozen=True)
class Case:
    command: str
    step: str
    fault: str
    lasting: bool

    @property
    def name(self) -> str:
        return f"{self.step}-{self.fault}-{'always' if self.lasting else 'once'}"

    @property
    def codes(self) -> set[int]:
        if self.step in ("watch", "delete"):
            return {0}  # Polling stands in for a watch, and a failed removal is only a warning.
        if (self.command, self.step) == ("shell", "attach"):
            # An attach that was made and dropped stops the container, which races with the command.
            return {0, 69} if self.fault == "lost" else {0}
        if (self.step, self.fault) == ("create", "lost"):
            return {0}  # The pod is found by its name.
        if self.lasting:
            return {69}
        if self.fault == "429" or self.step == "log":
            return {0}
        return {69} if self.fault == "stall" or self.step in ("create", "exec", "attach") else {0}

    @property
    def leaves_its_pod(self) -> bool:
        return self.step == "delete" and self.fault != "lost" and (self.lasting or self.fault == "stall")


def suffer(case: Case, ledger: Ledger):
    """The ended process, and how many requests met the fault."""
    matches, struck = itertools.count(), []

    def strike(request):
        if re.search(STEPS[case.step], request.line) and (next(matches) == 0 or case.lasting):
            struck.append(request)
            return FAULTS[case.fault]
        return None

    flags = ["--request-timeout=5s"] if case.fault == "stall" else []
    with Proxy(ledger.namespace.cluster) as proxy:
        proxy.hooks.append(strike)
        words = ledger.words(case.command, case.name, "cat", "--timeout=90s", *flags)
        return ledger.namespace.through(proxy).secure(*words, input=INPUT, timeout=150), len(struck)


def broken_promises(case: Case, ledger: Ledger, done, struck: int, pods: set[str]) -> list[str]:
    report, runs, succeeded = ledger.report(case.name), ledger.runs(case.name), done.returncode == 0
    promises = {
        "the fault happens": struck > 0,
        f"exit {case.codes}": done.returncode in case.codes,
        "the report agrees": report["outcome"] == ("completed" if succeeded else "unavailable"),
        "a failure is explained": succeeded or b"error: " in done.stderr,
        "at most one run": runs <= 1,
        "success is complete": not succeeded or (runs, done.stdout) == (1, INPUT),
        "only a failed delete leaves the pod": (report["pod"] in pods) == case.leaves_its_pod,
        "a pod that is left is owned up to": report["pod"] not in pods
        or (report["removed"] is False and b"not removed" in done.stderr),
    }
    seen = f"exit {done.returncode}, {runs} runs, {len(done.stdout)} bytes, {done.stderr[-200:]!r}"
    return [f"{case.name}: not so that {promise} ({seen})" for promise, kept in promises.items() if not kept]


def cases_of(command: str) -> list[Case]:
    """A pod for every case would take minutes, so the steps whose code both commands share are sampled."""
    steps = [step for step in STEPS if step != {"shell": "log", "run": "exec"}[command]]
    cases = [Case(command, *rest) for rest in itertools.product(steps, FAULTS, (True, False))]
    streams = [case for case in cases if case.step in ("log", "attach", "exec")]
    shared = [case for case in cases if case not in streams]
    return cases if os.environ.get("ALL_FAULTS") else streams + shared[command == "run" :: 3]


@pytest.mark.parametrize("command", ["shell", "run"])
def test_faults_at_every_step(namespace, command):
    ledger, cases = Ledger(namespace), cases_of(command)
    with ThreadPoolExecutor(12) as pool:
        endings = list(pool.map(lambda case: suffer(case, ledger), cases))
    pods = left(namespace)
    broken = [
        line
        for case, ending in zip(cases, endings, strict=True)
        for line in broken_promises(case, ledger, *ending, pods)
    ]
    assert not broken, "\n".join(broken)
    assert_cleanup_finds_the_rest(namespace)
