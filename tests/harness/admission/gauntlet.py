"""The gauntlet: namespaces under published policy libraries. It is kept beside the repository, not in it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.cluster import isolation
from tests.harness.cluster.admin import Cluster
from tests.harness.shared_data import SHARED, shared

# It skips before a cluster is started for nothing.
needs_gauntlet = pytest.mark.skipif(not SHARED.exists(), reason="../shared is not beside the repository")


def run_gauntlet(cluster: Cluster, home: Path, *args: str) -> subprocess.CompletedProcess[str]:
    """It leaves its policies installed, so give it a private cluster."""
    env = isolation.environment(home, cluster.kubectl_path, cluster.admin_kubeconfig)
    command = [sys.executable, shared("gauntlet/gauntlet"), *args]
    return subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=900)
