"""Many sessions in a row. Run with: tests/run -n 0 -s tests/benchmarks/bench_soak.py"""

import os
import random

from tests.benchmarks.measure import row

SESSIONS = int(os.environ.get("SOAK_SESSIONS", "200"))
# Through a pipe of its own, since a user who is not root may not reopen /dev/stderr.
COPY_TO_BOTH = "exec 3>&1; { tee /dev/fd/4 >&3; } 4>&1 | cat >&2"


def test_sessions_in_a_row(namespace):
    damaged, sent = [], 0
    for seed in range(SESSIONS):
        chance = random.Random(seed)
        data = chance.randbytes(int(2 ** chance.uniform(0, 21)))  # As many tiny inputs as ones that fill each buffer.
        done = namespace.secure("shell", "--quiet", "--", "sh", "-c", COPY_TO_BOTH, input=data)
        sent += len(data)
        if (done.returncode, done.stdout, done.stderr) != (0, data, data):
            damaged.append((seed, done.returncode, len(data), len(done.stdout), len(done.stderr), done.stderr[-200:]))
    pods = [pod["metadata"]["name"] for pod in namespace.pods()]
    case = f"{SESSIONS} sessions, {sent / 1e6:.1f} MB on each stream"
    row(case, f"{len(damaged)} damaged, {len(pods)} pods left", "0 and 0", not (damaged or pods))
    assert (damaged, pods) == ([], [])
