"""What repairing a pod costs. Run with: tests/run -n 0 -s tests/benchmarks/bench_negotiation.py"""

import json
import re
import statistics
import subprocess

import pytest

from tests.benchmarks.measure import ROUNDS, row, timed
from tests.harness.admission.gauntlet import needs_gauntlet, run_gauntlet
from tests.harness.shared_data import shared

TARGET = 0.5
DRY_RUN = ("shell", "--image=lab.invalid/root:1", "--dry-run=server")


@needs_gauntlet
def test_under_a_stack_of_policies(make_cluster, make_namespace, tmp_path):
    cluster = make_cluster()
    installed = run_gauntlet(cluster, tmp_path, "--only=^site-stack$")
    assert installed.returncode == 0, installed.stdout + installed.stderr
    free = make_namespace(cluster, level=None)
    cluster.kubectl("create", "rolebinding", "dev", "--clusterrole=edit", "--user=dev", "-n", free.name)
    env = free.env | {"KUBECONFIG": str(cluster.directory / "dev.conf")}

    def dry_run(namespace: str) -> float:
        return timed([*free.command, *DRY_RUN, "-n", namespace], env)

    pairs = [(dry_run("site-stack"), dry_run(free.name)) for _ in range(ROUNDS + 1)][1:]  # The first warms the caches.
    stacked, plain = (statistics.median(side) for side in zip(*pairs, strict=True))
    cost = statistics.median(under - without for under, without in pairs)
    row(
        "negotiation under site-stack",
        f"{stacked:.3f} s against {plain:.3f} s: {cost:.3f} s",
        f"{TARGET:g} s",
        cost <= TARGET,
    )


@needs_gauntlet
@pytest.mark.parametrize("cases", ["cases.json", "in-house.json"])
def test_the_dry_runs_of_each_search(make_cluster, make_namespace, tmp_path, cases):
    cluster, file = make_cluster(), shared(f"gauntlet/{cases}")
    print(run_gauntlet(cluster, tmp_path, f"--cases={file}").stdout)
    user = make_namespace(cluster, level=None)
    env = user.env | {"KUBECONFIG": str(cluster.directory / "dev.conf")}
    counts = []
    for case in json.loads(file.read_text())["cases"]:
        done = subprocess.run([*user.command, *DRY_RUN, "-v=6", "-n", case["name"]], env=env, capture_output=True)
        searched = re.search(rb"took (\d+) dry-runs in (\d+) round trips", done.stderr)
        counts += [tuple(map(int, searched.groups()))] if searched else []
    for name, values in zip(("dry-runs", "round trips"), zip(*counts, strict=True), strict=True):
        print(f"{cases}: {len(values)} searches, {name}: median {statistics.median(values):g}, most {max(values)}")
