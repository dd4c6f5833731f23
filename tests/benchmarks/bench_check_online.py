"""500 distinct pods, beside `kubectl apply --dry-run=server`."""

import yaml

from tests.benchmarks.measure import compare, timed
from tests.harness.sample_workloads import workload


def test_500_pods(namespace, tmp_path):
    pods = [workload("Pod", name=f"pod-{number}", hostname=f"host-{number}") for number in range(500)]
    (file := tmp_path / "pods.yaml").write_text(yaml.safe_dump_all(pods))
    ours = [namespace.cluster.kubectl_path, "secure", "check", "-f", file]
    peer = [namespace.cluster.kubectl_path, "apply", "--dry-run=server", "-f", file]
    compare("check, 500 pods online", lambda: timed(ours, namespace.env), lambda: timed(peer, namespace.env), 2, 5)
