"""`check --offline` on 10,000 workloads that all have findings, against PyYAML's C loader just loading them."""

import subprocess
import sys

import pytest

from tests.benchmarks.measure import compare, peak_megabytes, row, timed

DEPLOYMENT = """\
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-NUMBER
  labels: {app: web-NUMBER}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web-NUMBER}
  template:
    metadata:
      labels: {app: web-NUMBER}
    spec:
      containers:
      - name: web-NUMBER
        image: registry.example/web:NUMBER
        ports:
        - containerPort: 8080
        env:
        - name: SHARD
          value: "NUMBER"
        resources:
          limits: {cpu: 500m, memory: 128Mi}
        volumeMounts:
        - name: data
          mountPath: /data
      volumes:
      - name: data
        hostPath: {path: /srv/NUMBER}
"""
# Each document is dropped as soon as it is loaded, which is the loader at its fastest.
LOAD = "import sys, yaml\nfor _ in yaml.load_all(open(sys.argv[1], 'rb'), yaml.CSafeLoader): pass"


def write(folder, count):
    path = folder / f"{count}.yaml"
    path.write_text("".join(DEPLOYMENT.replace("NUMBER", str(number)) for number in range(count)))
    return path


def check(workstation, path, *flags):
    return [*workstation.command, "check", "--offline", "--level=restricted", "-f", path, *flags]


def test_against_the_c_loader(workstation, tmp_path):
    path = write(tmp_path, 10_000)
    compare(
        "check --offline, 10,000 workloads",
        lambda: timed(check(workstation, path), workstation.env, codes=(77,)),
        lambda: timed([sys.executable, "-c", LOAD, path], workstation.env),
        target=1 / 5,
        rounds=3,
    )


def test_growth(workstation, tmp_path):
    commands = [check(workstation, write(tmp_path, count)) for count in (1_000, 10_000)]
    small, large = (min(timed(command, workstation.env, codes=(77,)) for _ in range(2)) for command in commands)
    growth = large / small
    row("check --offline, 1,000 to 10,000", f"{growth:.1f}x the time, {large:.2f} s", "about 10x", growth < 12)


@pytest.mark.parametrize("flags", [(), ("-ojson",), ("-osarif",)])
def test_memory(workstation, tmp_path, flags):
    command = check(workstation, write(tmp_path, 10_000), *flags)
    peak = peak_megabytes(subprocess.Popen(command, env=workstation.env, stdout=subprocess.DEVNULL), code=77)
    row(f"check --offline {' '.join(flags)}, peak memory", f"{peak:.0f} MB", "300 MB", peak < 300)
