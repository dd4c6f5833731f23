"""Time us and a peer in turns, and report the median of the ratios."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable

ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "7"))


def timed(command, env, *, stdin=subprocess.DEVNULL, codes=(0,)) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, env=env, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    seconds = time.perf_counter() - began
    assert done.returncode in codes, done.stderr
    return seconds


def peak_megabytes(process: subprocess.Popen, code: int = 0) -> float:
    """Wait for the process. The kernel's own figure would include what it inherited from us before its exec."""
    peak = 0
    while process.poll() is None:
        with open(f"/proc/{process.pid}/status") as status:
            peak = next((int(line.split()[1]) for line in status if line.startswith("VmHWM")), peak)
        time.sleep(0.02)
    assert process.returncode == code
    return peak / 1024


def compare(case: str, ours: Callable[[], float], peer: Callable[[], float], target: float, rounds=ROUNDS, rest=0.0):
    """Each callable returns seconds. `rest` lets the node finish with one pod before the next is timed."""
    pairs = []
    for _ in range(rounds + 1):
        pair = []
        for contender in (ours, peer):
            pair.append(contender())
            time.sleep(rest)
        pairs.append(pair)
    del pairs[0]  # It warmed the caches.
    mine, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(peer_seconds / our_seconds for our_seconds, peer_seconds in pairs)
    row(case, f"{mine:.3f} s against {theirs:.3f} s: {ratio:.2f}x", f"{target:g}x", ratio >= target)


def row(case: str, result: str, target: str, met: bool) -> None:
    print(f"\n{case:<44} {result:<42} target {target:<10} {'met' if met else 'MISSED'}", end="", flush=True)
