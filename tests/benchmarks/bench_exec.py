"""`exec` beside kubectl's. Run with: tests/run -n 0 -s tests/benchmarks/bench_exec.py"""

import pytest

from tests.benchmarks.measure import compare, timed
from tests.exec.targets import start

SLOWDOWN = 2.5


@pytest.mark.parametrize("round_trip", [0, 0.1])
def test_one_command(space, relay, round_trip):
    start(space)
    if round_trip:
        relay.latency = round_trip / 2
        space = space.through(relay)

    def run(*prefix):
        return timed([space.cluster.kubectl_path, *prefix, "exec", "web", "--", "true"], space.env)

    compare(f"exec -- true, {round_trip * 1000:g} ms round trip", lambda: run("secure"), run, 1 / SLOWDOWN)
