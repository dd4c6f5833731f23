"""Interactive sessions, through a real pseudo-terminal."""

import os
import signal

import pytest

from tests.harness.cluster.terminal import Terminal
from tests.harness.cluster.waiting import wait_until

PROMPT = r"\$ "


def exercise(terminal):
    terminal.send("stty size\r")
    terminal.expect(r"24 80")
    terminal.resize(40, 132)
    terminal.send("while [ \"$(stty size)\" != '40 132' ]; do sleep 0.1; done; echo resized-$?\r")
    terminal.expect(r"resized-0")
    terminal.send("sh -c 'echo job-$((1 + 1)); exec sleep 100'\r")
    terminal.expect("job-2")
    terminal.send("\x03")
    terminal.expect(PROMPT)
    terminal.send("echo status-$?\r")
    terminal.expect("status-130")
    terminal.send("exit 4\r")
    assert terminal.wait() == 4
    assert terminal.attributes() == terminal.attributes_before
    assert b"\xfe" not in terminal.raw_output


@pytest.mark.parametrize("image", ["root", "dash", "bash"])
def test_a_prompt_comes_unasked_and_behaves_as_a_terminal(namespace, image):
    terminal = namespace.terminal("shell", "--image", f"lab.invalid/{image}:1")
    terminal.expect(PROMPT)
    exercise(terminal)
    assert namespace.pods() == []


def test_bash_is_preferred(namespace):
    terminal = namespace.terminal("shell", "--image", "lab.invalid/bash:1")
    terminal.expect(PROMPT)
    terminal.send('echo "shell=$0"\r')
    assert terminal.expect(r"shell=(\w+)\r")[1] == "bash"


def test_a_terminal_on_an_old_server(psp_namespace):
    terminal = psp_namespace.terminal("shell")
    terminal.expect(PROMPT)
    exercise(terminal)


def test_a_terminal_carried_by_kubectl(namespace, proxy):
    proxy.refuse_websockets()
    terminal = namespace.through(proxy).terminal("shell")
    terminal.expect(PROMPT)
    exercise(terminal)


def test_ctrl_c_reaches_a_given_command(namespace):
    terminal = namespace.terminal("shell", "--", "sh", "-c", "trap 'exit 21' INT; echo up; sleep 100")
    terminal.expect("up")
    terminal.send("\x03")
    assert terminal.wait() == 21


@pytest.mark.parametrize(("way", "code"), [("signal", 143), ("cut", 69), ("timeout", 124)])
def test_the_terminal_is_restored_on_every_way_out(namespace, relay, way, code):
    terminal = namespace.through(relay).terminal("shell", "--timeout", "8s" if way == "timeout" else "1m")
    terminal.expect(PROMPT)
    assert terminal.attributes() != terminal.attributes_before
    if way == "signal":
        os.kill(terminal.pid, signal.SIGTERM)
    if way == "cut":
        relay.cut()
    assert terminal.wait() == code
    assert terminal.attributes() == terminal.attributes_before
    assert namespace.pods() == []


def test_closing_the_window_removes_the_pod(namespace):
    terminal = namespace.terminal("shell")
    terminal.expect(PROMPT)
    terminal.hang_up()
    assert terminal.wait() == 129
    assert wait_until(lambda: namespace.pods() == [], 5)


def test_a_long_wait_says_what_it_is_for_on_a_terminal_only(namespace):
    arguments = ("shell", "--cpu", "999", "--pod-running-timeout", "3s", "--", "true")
    piped = namespace.spawn(*arguments)
    namespace.terminal(*arguments).expect(r"\ds waiting for a node: .*Insufficient")
    assert piped.wait(30) == 69
    assert [line.split(b":")[0] for line in piped.stderr] == [b"error", b"hint"]


def test_run_on_a_terminal_shows_early_output_once(namespace):
    script = "echo first-line; exec sh"
    terminal = namespace.terminal(
        "run", "tty", "--image=lab.invalid/numeric:1", "-it", "--rm", "--", "sh", "-c", script
    )
    terminal.expect("first-line")
    exercise(terminal)
    assert terminal.output.count("first-line") == 1
    assert namespace.pods() == []


def test_run_on_a_terminal_that_ends_at_once(namespace):
    terminal = namespace.terminal(
        "run", "tty", "--image=lab.invalid/numeric:1", "-it", "--rm", "--", "sh", "-c", "id; exit 6"
    )
    assert terminal.wait() == 6
    assert terminal.output.count("uid=1234") == 1


def test_a_background_job_is_not_stopped_by_its_terminal(namespace):
    terminal = Terminal(["bash", "--norc", "-i"], namespace.env, namespace.home, 24, 80)
    try:
        terminal.send("kubectl secure shell -- sh -c 'sleep 1; exit 3' & wait $!; echo code-$?; exit\r")
        assert terminal.expect(r"code-(\d+)")[1] == "3"
    finally:
        terminal.hang_up()
