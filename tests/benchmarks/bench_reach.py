"""`reach` on 1,000 policies and 10,000 pods from files, against PyYAML's C loader just loading them."""

import sys

from tests.benchmarks.measure import compare, row, timed

POD = """\
---
apiVersion: v1
kind: Pod
metadata:
  name: pod-NUMBER
  labels: {app: app-GROUP, tier: back}
spec:
  containers:
  - name: main
    image: registry.example/app:GROUP
    ports:
    - {name: http, containerPort: 8080}
"""
POLICY = """\
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: policy-GROUP
spec:
  podSelector:
    matchLabels: {tier: back, app: app-GROUP}
  ingress:
  - from:
    - podSelector:
        matchLabels: {tier: back}
    ports:
    - port: http
"""
LOAD = "import sys, yaml\nfor _ in yaml.load_all(open(sys.argv[1]), yaml.CSafeLoader): pass"


def write(path, policies):
    pods = (POD.replace("NUMBER", str(n)).replace("GROUP", str(n // 10)) for n in range(policies * 10))
    path.write_text("".join([*pods, *(POLICY.replace("GROUP", str(n)) for n in range(policies))]))
    return path


def test_reach(workstation, tmp_path):
    full, quarter = write(tmp_path / "full.yaml", 1000), write(tmp_path / "quarter.yaml", 250)

    def reach(path, *words):
        return timed([*workstation.command, "reach", "pod-0", "-f", path, *words], workstation.env)

    def parse():
        return timed([sys.executable, "-c", LOAD, full], workstation.env)

    compare("reach, one pair among 10,000 pods", lambda: reach(full, "--to", "pod-9999"), parse, 0.5)
    compare("reach, listing 10,000 pods", lambda: reach(full), parse, 0.5)
    growth = min(reach(full) for _ in range(3)) / min(reach(quarter) for _ in range(3))
    row("reach, 4x the pods and policies", f"{growth:.2f}x the time", "4.4x", growth <= 4.4)
