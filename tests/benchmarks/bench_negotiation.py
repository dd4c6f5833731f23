"""What negotiating costs. Run with: tests/run -n 0 -s tests/benchmarks/bench_negotiation.py"""

import statistics

from tests.benchmarks.measure import ROUNDS, row, timed
from tests.harness.admission.gauntlet import needs_gauntlet, run_gauntlet

TARGET = 0.5


@needs_gauntlet
def test_under_a_stack_of_policies(make_cluster, make_namespace, tmp_path):
    cluster = make_cluster()
    installed = run_gauntlet(cluster, tmp_path, "--only=^site-stack$")
    assert installed.returncode == 0, installed.stdout + installed.stderr
    free = make_namespace(cluster, level=None)
    cluster.kubectl("create", "rolebinding", "dev", "--clusterrole=edit", "--user=dev", "-n", free.name)
    env = free.env | {"KUBECONFIG": str(cluster.directory / "dev.conf")}

    def dry_run(namespace: str) -> float:
        shell = ["shell", "-n", namespace, "--image=lab.invalid/root:1", "--dry-run=server"]
        return timed([*free.command, *shell], env)

    pairs = [(dry_run("site-stack"), dry_run(free.name)) for _ in range(ROUNDS + 1)][1:]  # The first warms the caches.
    stacked, plain = (statistics.median(side) for side in zip(*pairs, strict=True))
    cost = statistics.median(under - without for under, without in pairs)
    row(
        "negotiation under site-stack",
        f"{stacked:.3f} s against {plain:.3f} s: {cost:.3f} s",
        f"{TARGET:g} s",
        cost <= TARGET,
    )
