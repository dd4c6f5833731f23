"""Help, and the completion of commands, cost under 150 ms more than kubectl takes to reach a plugin."""

import statistics

import pytest

from tests.benchmarks.measure import ROUNDS, row, timed
from tests.e2e.test_examples import SCREENS

TARGET_SECONDS = 0.150
CASES = [
    *(("secure", *screen, "--help") for screen in SCREENS),
    *(("__complete", "secure", *words, "") for words in ((), ("auth",), ("credential",))),
]


@pytest.mark.parametrize("words", CASES, ids=" ".join)
def test_startup(namespace, words):
    for name in ("kubectl-idle", "kubectl_complete-idle"):
        (namespace.home / ".bin" / name).write_text("#!/bin/sh\n")
        (namespace.home / ".bin" / name).chmod(0o755)
    ours = [namespace.cluster.kubectl_path, *words]
    idle = ["idle" if word == "secure" else word for word in ours]
    # The first round warms the caches.
    extra = statistics.median([timed(ours, namespace.env) - timed(idle, namespace.env) for _ in range(ROUNDS + 1)][1:])
    row(" ".join(words), f"{extra * 1000:.0f} ms beyond kubectl's dispatch", "150 ms", extra < TARGET_SECONDS)
