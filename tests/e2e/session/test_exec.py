"""`exec` in a container that is already there."""

import json
import random
import signal
import time

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.target_pods import DISTROLESS, RESTRICTED, assert_untouched, container, get, processes, rule, start

DATA = random.Random(1).randbytes(1_000_000)
WAIT = ("--", "sh", "-c", "echo up; exec sleep 300")


def assert_exact(namespace):
    done = namespace.secure("exec", "-i", "web", "--", "sh", "-c", "cat; echo err >&2; exit 9", input=DATA)
    assert (done.returncode, done.stderr, done.stdout == DATA) == (9, b"err\n", True)
    done = namespace.secure("exec", "web", "--", "cat", input=b"not sent without -i")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert namespace.secure("exec", "-i", "web", "--", "head", "-c1", input=DATA).stdout == DATA[:1]
    assert_untouched(namespace)


def assert_stopped_by_a_signal(namespace, *flags):
    process = namespace.spawn("exec", *flags, "web", *WAIT)
    assert process.stdout.readline() == b"up\n"
    process.send_signal(signal.SIGTERM)
    assert (process.wait(20), process.stderr.read()) == (143, b"")
    assert_untouched(namespace)


@pytest.mark.parametrize("image", ["numeric", "dash", "bash"])
def test_every_sh_is_exact_and_leaves_not_even_a_zombie(namespace, image):
    start(namespace, container(image=f"lab.invalid/{image}:1", securityContext=RESTRICTED | {"runAsUser": 1234}))
    assert_exact(namespace)
    assert_stopped_by_a_signal(namespace)
    assert_stopped_by_a_signal(namespace, "-i")
    assert namespace.secure("exec", "web", "--", "absent").returncode == 127


def test_a_server_before_v5_streams(psp_namespace):
    assert_exact(start(psp_namespace))
    assert_stopped_by_a_signal(psp_namespace, "-i")


def test_a_role_that_can_only_get_pods_and_create_execs(make_namespace):
    assert_exact(start(make_namespace(rules=[rule("pods", "get"), rule("pods/exec", "create")])))


def test_without_the_right_to_exec(make_namespace):
    done = start(make_namespace(rules=[rule("pods", "get")])).secure("exec", "web", "--", "true")
    assert (done.returncode, b'"resources": ["pods/exec"]' in done.stderr) == (77, True)


def test_a_timeout_ends_a_group_that_ignores_sigterm(namespace, tmp_path):
    stubborn = ("--", "sh", "-c", "trap '' TERM; sleep 300 & sleep 301")
    done = start(namespace).secure(
        "exec", "web", "--timeout=2s", "--grace-period=1", "--report", tmp_path / "report", *stubborn
    )
    report = json.loads((tmp_path / "report").read_text())
    assert (done.returncode, report["outcome"], report["pod"]) == (124, "timeout", "web")
    assert_untouched(namespace, zombies=False)


def test_a_closed_stdout_ends_the_command(namespace):
    process = start(namespace).spawn("exec", "web", "--", "yes")
    process.stdout.read(1)
    process.stdout.close()
    assert process.wait(20) == 141
    assert_untouched(namespace, zombies=False)


def test_what_the_command_left_in_the_background_stays(namespace):
    assert start(namespace).secure("exec", "-i", "web", "--", "sh", "-c", "sleep 300 &").returncode == 0
    assert "sleep 300" in processes(namespace)


def test_a_cut_kills_nothing_and_repeats_nothing(namespace, proxy):
    process = start(namespace).through(proxy).spawn("exec", "web", *WAIT)
    assert process.stdout.readline() == b"up\n"
    proxy.cut()
    assert (process.wait(20), b"may still be running" in process.stderr.read()) == (69, True)
    assert "sleep 300" in processes(namespace)
    assert sum("/exec?" in line for line in proxy.lines) == 1


def test_a_shell_on_a_terminal(namespace):
    terminal = start(namespace).terminal("exec", "web", rows=30, columns=100)
    terminal.expect(r"\$ ")
    terminal.send("stty size; exit 4\r")
    terminal.expect("30 100")
    assert (terminal.wait(), terminal.attributes()) == (4, terminal.attributes_before)
    assert_untouched(namespace)

    terminal = namespace.terminal("exec", "web", "--", "tty")
    assert (terminal.wait(), terminal.output.strip()) == (1, "not a tty")

    terminal = namespace.terminal("exec", "-it", "web", "--", "sh")
    terminal.expect(r"\$ ")
    terminal.send("sh -c 'echo $((6*7)); exec sleep 300'\r")
    terminal.expect("42")
    terminal.hang_up()
    assert terminal.wait() == 129
    assert_untouched(namespace, zombies=False)


def test_a_piped_script_needs_no_flags(namespace):
    done = start(namespace).secure("exec", "web", input=b"echo $((6*7))")
    assert (done.returncode, done.stdout) == (0, b"42\n")


@pytest.mark.parametrize("fixture", ["namespace", "psp_namespace"])
def test_without_a_shell_the_command_runs_bare(request, fixture):
    namespace = start(request.getfixturevalue(fixture), container(image=DISTROLESS))
    assert namespace.secure("exec", "web", "--", "/sleep", "0").returncode == 0
    done = namespace.secure("exec", "-i", "web", "--", "/sleep", "nonsense")
    assert (done.returncode, b"nonsense" in done.stderr) == (1, True)
    for command, code in ((("--", "ls"), 127), ((), 69)):
        done = namespace.secure("exec", "web", *command)
        assert (done.returncode, b"hint: add --image" in done.stderr) == (code, True), done.stderr
    assert "ephemeralContainers" not in get(namespace)["spec"]


def test_where_sh_is_nologin_the_command_runs_bare(namespace):
    start(namespace, container(image="lab.invalid/nologin:1"))
    done = namespace.secure("exec", "-i", "web", "--", "ash", "-c", "cat; exit 3", input=b"in")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"in", b"")
    assert b"has no shell" in namespace.secure("exec", "web").stderr


@pytest.mark.parametrize("websockets", [True, False])
def test_a_bare_command_that_is_cut_is_never_success(namespace, proxy, websockets):
    if not websockets:
        proxy.refuse_websockets()
    process = start(namespace, container(image=DISTROLESS)).through(proxy).spawn("exec", "web", "--", "/sleep", "300")
    wait_until(lambda: sum(request.status == 101 for request in proxy.requests) == 2)
    time.sleep(0.5)  # The command prints nothing to wait for.
    proxy.cut()
    assert process.wait(20) == 69
