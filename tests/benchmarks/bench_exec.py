"""`exec` beside kubectl's. Run with: tests/run -n 0 -s tests/benchmarks/bench_exec.py"""

import pytest

from tests.benchmarks.measure import compare, timed
from tests.harness.target_pods import start

SLOWDOWN = 2.5


@pytest.mark.parametrize("round_trip", [0, 0.1])
def test_one_command(namespace, relay, round_trip):
    start(namespace)
    if round_trip:
        relay.latency = round_trip / 2
        namespace = namespace.through(relay)

    def run(*prefix):
        return timed([namespace.cluster.kubectl_path, *prefix, "exec", "web", "--", "true"], namespace.env)

    compare(f"exec -- true, {round_trip * 1000:g} ms round trip", lambda: run("secure"), run, 1 / SLOWDOWN)
