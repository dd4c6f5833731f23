"""Help, and the completion of commands, cost under 150 ms more than kubectl takes to reach a plugin."""

import statistics

import pytest

from tests.benchmarks.measure import ROUNDS, row, timed
from tests.test_examples import SCREENS

TARGET_SECONDS = 0.150
CASES = [
    *(("secure", *screen, "--help") for screen in SCREENS),
    *(("__complete", "secure", *words, "") for words in ((), ("auth",), ("credential",))),
]


@pytest.mark.parametrize("words", CASES, ids=" ".join)
def test_startup(space, words):
    for name in ("kubectl-idle", "kubectl_complete-idle"):
        (space.home / ".bin" / name).write_text("#!/bin/sh\n")
        (space.home / ".bin" / name).chmod(0o755)
    ours = [space.cluster.kubectl_path, *words]
    idle = ["idle" if word == "secure" else word for word in ours]
    # The first round warms the caches.
    extra = statistics.median([timed(ours, space.env) - timed(idle, space.env) for _ in range(ROUNDS + 1)][1:])
    row(" ".join(words), f"{extra * 1000:.0f} ms beyond kubectl's dispatch", "150 ms", extra < TARGET_SECONDS)
