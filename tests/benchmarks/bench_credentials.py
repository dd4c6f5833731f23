"""A cache hit, in a copy that install.sh has installed, since an editable one starts more slowly."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.benchmarks.measure import compare, row, timed
from tests.harness.cluster import programs
from tests.harness.credentials.plugin import Plugin

ROUNDS = 41


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run([Path(__file__).parents[2] / "install.sh", "--prefix", prefix], check=True, capture_output=True)
    return prefix / "bin/kubectl-secure"


def test_a_hit(workstation, installed, tmp_path):
    call = [installed, "credential", "cache", "--ttl=1h", "--", *Plugin(tmp_path).command]
    python = installed.resolve().with_name("python")
    nothing = workstation.home / ".bin/kubectl-nothing"
    nothing.symlink_to(shutil.which("true"))
    kubectl = programs.kubernetes(programs.CURRENT) / "kubectl"

    def hit():
        return timed(call, workstation.env)

    compare("hit, against python -c pass", hit, lambda: timed([python, "-c", "pass"], workstation.env), 1 / 2.5, ROUNDS)
    compare("hit, against kubectl's dispatch", hit, lambda: timed([kubectl, "nothing"], workstation.env), 1, ROUNDS)
    # From a small parent, since a child's peak starts at its parent's size.
    probe = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
    peak = int(subprocess.check_output([python, "-Sc", probe, *call], env=workstation.env).split()[-1]) / 1024
    row("memory on a hit", f"{peak:.0f} MB", "25 MB", peak < 25)


def test_aws(workstation, installed):
    aws = shutil.which("aws") or pytest.skip("the AWS CLI is not installed")
    if "shims" in aws:  # A version manager's wrapper would add its own time to the peer's.
        aws = subprocess.check_output(["pyenv", "which", "aws"], text=True).strip()
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_DEFAULT_REGION": "us-east-1"}
    env = workstation.env | keys | {"AWS_EC2_METADATA_DISABLED": "true"}
    peer = [aws, "eks", "get-token", "--cluster-name", "demo"]
    ours = [installed, "credential", "cache", "--", *peer]
    compare("cache -- aws eks get-token", lambda: timed(ours, env), lambda: timed(peer, env), 15)
