"""Every command through kubectl, directly, and from a frozen build, if FROZEN names that build's program."""

import os
import statistics

import yaml

from tests.benchmarks.measure import ROUNDS, timed
from tests.harness.cluster.isolation import PLUGIN
from tests.harness.credentials.plugin import Plugin
from tests.harness.sample_workloads import workload

IMAGE = "--image=lab.invalid/numeric:1"


def test_each_interface(namespace, tmp_path):
    namespace.secure("run", "idle", IMAGE, "--", "sleep", "3600")
    for name, count in (("small", 1), ("large", 2000)):
        documents = [workload(name=f"w{number}", hardened=False) for number in range(count)]
        (tmp_path / name).write_text(yaml.safe_dump_all(documents))
    (tmp_path / "refusal").write_text('violates PodSecurity "restricted:latest": privileged (container "a")')
    small, large = (("-f", tmp_path / name) for name in ("small", "large"))
    commands = {
        "--help": ["--help"],
        "shell -- true": ["shell", IMAGE, "--", "true"],
        "run --rm -i -- true": ["run", "once", IMAGE, "--rm", "-i", "--", "true"],
        "exec -- true": ["exec", "idle", "--", "true"],
        "cleanup": ["cleanup"],
        "explain": ["explain", tmp_path / "refusal"],
        "check, 1 workload": ["check", *small],
        "check --offline, 1": ["check", "--offline", *small],
        "check --offline, 2,000": ["check", "--offline", *large],
        "fix --offline, 1": ["fix", "--offline", "--uid=image", *small],
        "fix --offline, 2,000": ["fix", "--offline", "--uid=image", *large],
        "doctor": ["doctor"],
        "reach": ["reach", "--to", "pod/idle"],
        "auth status": ["auth", "status"],
        "credential, a hit": ["credential", "cache", "--ttl=1h", "--", *Plugin(tmp_path).command],
    }
    programs = [
        [namespace.cluster.kubectl_path, "secure"],
        [PLUGIN],
        *([[path]] if (path := os.environ.get("FROZEN")) else []),
    ]
    print("\n| Command | Through kubectl | Directly | Frozen |")
    for name, words in commands.items():
        rounds = [[timed([*each, *words], namespace.env, codes=(0, 77)) for each in programs] for _ in range(ROUNDS)]
        print(
            f"| `{name}` |", " | ".join(f"{statistics.median(each):.2f} s" for each in zip(*rounds, strict=True)), "|"
        )
