"""`exec` in a container that is already there."""

import json
import random
import signal
import time

import pytest

from tests.cluster.waiting import wait_until
from tests.exec.targets import DISTROLESS, RESTRICTED, assert_untouched, container, get, processes, rule, start

DATA = random.Random(1).randbytes(1_000_000)
WAIT = ("--", "sh", "-c", "echo up; exec sleep 300")


def assert_exact(space):
    done = space.secure("exec", "-i", "web", "--", "sh", "-c", "cat; echo err >&2; exit 9", input=DATA)
    assert (done.returncode, done.stderr, done.stdout == DATA) == (9, b"err\n", True)
    done = space.secure("exec", "web", "--", "cat", input=b"not sent without -i")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert space.secure("exec", "-i", "web", "--", "head", "-c1", input=DATA).stdout == DATA[:1]
    assert_untouched(space)


def assert_stopped_by_a_signal(space, *flags):
    process = space.spawn("exec", *flags, "web", *WAIT)
    assert process.stdout.readline() == b"up\n"
    process.send_signal(signal.SIGTERM)
    assert (process.wait(20), process.stderr.read()) == (143, b"")
    assert_untouched(space)


@pytest.mark.parametrize("image", ["numeric", "dash", "bash"])
def test_every_sh_is_exact_and_leaves_not_even_a_zombie(space, image):
    start(space, container(image=f"lab.invalid/{image}:1", securityContext=RESTRICTED | {"runAsUser": 1234}))
    assert_exact(space)
    assert_stopped_by_a_signal(space)
    assert_stopped_by_a_signal(space, "-i")
    assert space.secure("exec", "web", "--", "absent").returncode == 127


def test_a_server_before_v5_streams(old_space):
    assert_exact(start(old_space))
    assert_stopped_by_a_signal(old_space, "-i")


def test_a_role_that_can_only_get_pods_and_create_execs(make_space):
    assert_exact(start(make_space(rules=[rule("pods", "get"), rule("pods/exec", "create")])))


def test_without_the_right_to_exec(make_space):
    done = start(make_space(rules=[rule("pods", "get")])).secure("exec", "web", "--", "true")
    assert (done.returncode, b'"resources": ["pods/exec"]' in done.stderr) == (77, True)


def test_a_timeout_ends_a_group_that_ignores_sigterm(space, tmp_path):
    stubborn = ("--", "sh", "-c", "trap '' TERM; sleep 300 & sleep 301")
    done = start(space).secure(
        "exec", "web", "--timeout=2s", "--grace-period=1", "--report", tmp_path / "report", *stubborn
    )
    report = json.loads((tmp_path / "report").read_text())
    assert (done.returncode, report["outcome"], report["pod"]) == (124, "timeout", "web")
    assert_untouched(space, zombies=False)


def test_a_closed_stdout_ends_the_command(space):
    process = start(space).spawn("exec", "web", "--", "yes")
    process.stdout.read(1)
    process.stdout.close()
    assert process.wait(20) == 141
    assert_untouched(space, zombies=False)


def test_what_the_command_left_in_the_background_stays(space):
    assert start(space).secure("exec", "-i", "web", "--", "sh", "-c", "sleep 300 &").returncode == 0
    assert "sleep 300" in processes(space)


def test_a_cut_kills_nothing_and_repeats_nothing(space, proxy):
    process = start(space).through(proxy).spawn("exec", "web", *WAIT)
    assert process.stdout.readline() == b"up\n"
    proxy.cut()
    assert (process.wait(20), b"may still be running" in process.stderr.read()) == (69, True)
    assert "sleep 300" in processes(space)
    assert sum("/exec?" in line for line in proxy.lines) == 1


def test_a_shell_on_a_terminal(space):
    terminal = start(space).terminal("exec", "web", rows=30, columns=100)
    terminal.expect(r"\$ ")
    terminal.send("stty size; exit 4\r")
    terminal.expect("30 100")
    assert (terminal.wait(), terminal.attributes()) == (4, terminal.attributes_before)
    assert_untouched(space)

    terminal = space.terminal("exec", "web", "--", "tty")
    assert (terminal.wait(), terminal.output.strip()) == (1, "not a tty")

    terminal = space.terminal("exec", "-it", "web", "--", "sh")
    terminal.expect(r"\$ ")
    terminal.send("sh -c 'echo $((6*7)); exec sleep 300'\r")
    terminal.expect("42")
    terminal.hang_up()
    assert terminal.wait() == 129
    assert_untouched(space, zombies=False)


def test_a_piped_script_needs_no_flags(space):
    done = start(space).secure("exec", "web", input=b"echo $((6*7))")
    assert (done.returncode, done.stdout) == (0, b"42\n")


@pytest.mark.parametrize("fixture", ["space", "old_space"])
def test_without_a_shell_the_command_runs_bare(request, fixture):
    space = start(request.getfixturevalue(fixture), container(image=DISTROLESS))
    assert space.secure("exec", "web", "--", "/sleep", "0").returncode == 0
    done = space.secure("exec", "-i", "web", "--", "/sleep", "nonsense")
    assert (done.returncode, b"nonsense" in done.stderr) == (1, True)
    for command, code in ((("--", "ls"), 127), ((), 69)):
        done = space.secure("exec", "web", *command)
        assert (done.returncode, b"hint: add --image" in done.stderr) == (code, True), done.stderr
    assert "ephemeralContainers" not in get(space)["spec"]


def test_where_sh_is_nologin_the_command_runs_bare(space):
    start(space, container(image="lab.invalid/nologin:1"))
    done = space.secure("exec", "-i", "web", "--", "ash", "-c", "cat; exit 3", input=b"in")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"in", b"")
    assert b"has no shell" in space.secure("exec", "web").stderr


@pytest.mark.parametrize("websockets", [True, False])
def test_a_bare_command_that_is_cut_is_never_success(space, proxy, websockets):
    if not websockets:
        proxy.refuse_websockets()
    process = start(space, container(image=DISTROLESS)).through(proxy).spawn("exec", "web", "--", "/sleep", "300")
    wait_until(lambda: sum(request.status == 101 for request in proxy.requests) == 2)
    time.sleep(0.5)  # The command prints nothing to wait for.
    proxy.cut()
    assert process.wait(20) == 69
