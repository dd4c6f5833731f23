"""`shell` and `run` beside kubectl. Run with: tests/run -n 0 -s tests/benchmarks/bench_sessions.py"""

import itertools
import subprocess
import time

import pytest

from tests.benchmarks.measure import compare, peak_megabytes, row, timed
from tests.harness.cluster.terminal import Terminal

IMAGE = "--image=lab.invalid/numeric:1"
SIZE = 500 * 10**6
names = (f"pod-{number}" for number in itertools.count())


@pytest.fixture
def namespace(make_namespace):
    """With no policy, since `kubectl run` passes none."""
    return make_namespace(level=None)


def kubectl(namespace, *words):
    return [namespace.cluster.kubectl_path, *words]


def once(namespace, *prefix):
    command = kubectl(namespace, *prefix, "run", next(names), IMAGE, "--rm", "-i", "--restart=Never", "--", "true")
    return timed(command, namespace.env)


@pytest.mark.parametrize(("round_trip", "target"), [(0, 3), (0.1, 2)])
def test_one_command(namespace, relay, round_trip, target):
    if round_trip:
        relay.latency = round_trip / 2
        namespace = namespace.through(relay)
    ours = kubectl(namespace, "secure", "shell", IMAGE, "--", "true")
    case = f"shell -- true, {round_trip * 1000:g} ms round trip"
    compare(case, lambda: timed(ours, namespace.env), lambda: once(namespace), target, rest=1.3)


def test_first_prompt(namespace):
    def prompt(command):
        began = time.perf_counter()
        terminal = Terminal(command, namespace.env, namespace.home, 24, 80)
        # kubectl loses the prompt, and asks the user to press Enter for another.
        if terminal.expect(r"\$ |pressing enter")[0] != "$ ":
            terminal.send("\r")
            terminal.expect(r"\$ ")
        seconds = time.perf_counter() - began
        terminal.send("exit\r")
        terminal.wait()
        terminal.hang_up()
        return seconds

    compare(
        "time to the first prompt",
        lambda: prompt(kubectl(namespace, "secure", "shell", IMAGE)),
        lambda: prompt(kubectl(namespace, "run", next(names), IMAGE, "--rm", "-it", "--restart=Never")),
        2,
        rest=1.3,
    )


def test_attached_run(namespace):
    compare("run --rm -i -- true", lambda: once(namespace, "secure"), lambda: once(namespace), 1, rest=1.3)


@pytest.mark.parametrize("direction", ["stdin", "stdout"])
def test_bulk(namespace, direction, tmp_path):
    """Our time includes starting the pod, and kubectl's does not."""
    assert namespace.secure("run", "idle", IMAGE, "--", "sleep", "3600").returncode == 0
    namespace.kubectl("wait", "--for=condition=Ready", "pod/idle")
    source = tmp_path / "source"
    source.touch()
    command = ["head", "-c", str(SIZE), "/dev/zero"]
    if direction == "stdin":
        command = ["sh", "-c", f"test $(dd bs=1M | wc -c) = {SIZE}"]
        with source.open("wb") as file:
            file.truncate(SIZE)

    def send(*words):
        with source.open("rb") as stdin:
            return timed(kubectl(namespace, *words, "--", *command), namespace.env, stdin=stdin)

    compare(
        f"500 MB through {direction}",
        lambda: send("secure", "shell", IMAGE),
        lambda: send("exec", "-i", "idle"),
        0.9,
        3,
    )
    with source.open("rb") as stdin:
        peak = peak_megabytes(namespace.spawn("shell", IMAGE, "--", *command, stdin=stdin, stdout=subprocess.DEVNULL))
    row(f"memory, 500 MB through {direction}", f"{peak:.0f} MB", "100 MB", peak < 100)


def test_twenty_at_once(namespace):
    began = time.perf_counter()
    shells = [namespace.spawn("shell", IMAGE, "--", "echo", str(n), stdin=subprocess.DEVNULL) for n in range(20)]
    good = sum((shell.wait(120), shell.stdout.read()) == (0, b"%d\n" % n) for n, shell in enumerate(shells))
    result = f"{good} right, {len(namespace.pods())} left, in {time.perf_counter() - began:.1f} s"
    row("20 shells at once", result, "all, none", good == 20 and not namespace.pods())
