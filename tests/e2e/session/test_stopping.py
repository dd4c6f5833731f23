"""A command is stopped as the kubelet stops a container: one signal, a grace period, and only then SIGKILL."""

import signal
import time

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.target_pods import RESTRICTED, assert_untouched, container, processes, rule, start

# Its clean-up takes a second, and a second signal would cut that short.
TRAPPING = """trap 'echo TERM >>$LOG; sleep 1 && echo clean >>$LOG; echo bye; exit 1' TERM; """
# The child says that it is up, since a signal between its fork and its exec would go to the trap and be lost.
TRAPPING += "(echo up; exec sleep 300) & wait"
STUBBORN = "trap '' TERM; echo up; while :; do echo x >>$LOG; sleep 0.1; done"
CLEAN = "TERM\nclean\n"


class Session:
    """One way of running a command, with a file on the node that the command can write to."""

    def __init__(self, namespace, kind, image="numeric"):
        self.namespace, self.kind, self.image = namespace, kind, f"lab.invalid/{image}:1"
        folder = namespace.local_volume("data")
        folder.chmod(0o777)
        self._file = folder / "log"
        self.path = "/proc/1/root/data/log" if kind == "ephemeral" else "/data/log"
        if kind in ("exec", "ephemeral"):
            namespace.grant([rule("pods/ephemeralcontainers", "patch")])
            mounts = [{"name": "data", "mountPath": "/data"}]
            context = RESTRICTED | {"runAsUser": 1234, "runAsGroup": 1234}
            app = container(image=self.image, volumeMounts=mounts, securityContext=context)
            start(namespace, app, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])

    def words(self, script, *flags):
        shell = ["shell", f"--image={self.image}", "--mount=pvc:data:/data"]
        first = {
            "shell": shell,
            "keep": [*shell, "--keep"],
            "exec": ["exec", "web"],
            "ephemeral": ["exec", "web", f"--image={self.image}"],
        }[self.kind]
        command = ["--", "sh", "-c", f"export LOG={self.path}; {script}"] if script else []
        return [*first, "-q", *flags, *command]

    def spawn(self, script, *flags, through=None):
        namespace = self.namespace.through(through) if through else self.namespace
        process = namespace.spawn(*self.words(script, *flags))
        assert process.stdout.readline() == b"up\n", process.stderr.read()
        return process

    @property
    def log(self):
        return self._file.read_text() if self._file.exists() else ""

    def assert_it_stops_writing(self, within=0):
        time.sleep(within)
        before = self.log
        time.sleep(0.6)
        assert self.log == before


KINDS = ["shell", "keep", "exec", "ephemeral"]


@pytest.mark.parametrize(
    ("kind", "image"),
    [(kind, "numeric") for kind in KINDS] + [(kind, image) for kind in ("shell", "exec") for image in ("dash", "bash")],
)
def test_a_trap_runs_to_its_end_and_its_output_is_shown(namespace, kind, image):
    session = Session(namespace, kind, image)
    process = session.spawn(TRAPPING, "--grace-period=200")
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), session.log, process.stdout.read(), process.stderr.read()) == (130, CLEAN, b"bye\n", b"")
    assert len(namespace.pods()) == (kind != "shell")
    if kind == "exec":
        assert_untouched(namespace, zombies=False)


@pytest.mark.parametrize("kind", ["shell", "keep"])
def test_a_time_out_waits_for_a_child_in_another_process_group(namespace, kind):
    session = Session(namespace, kind, "bash")
    script = 'set -m; sh -c "$0"; echo not reached >>$LOG'
    done = namespace.secure(*session.words(script, "--timeout=8s"), TRAPPING)
    assert (done.returncode, session.log, done.stdout) == (124, CLEAN, b"up\nbye\n")


@pytest.mark.parametrize("kind", KINDS)
def test_a_command_that_ignores_sigterm_is_killed_after_the_grace_period(namespace, kind):
    session = Session(namespace, kind)
    process = session.spawn(STUBBORN, "--grace-period=2")
    process.terminate()
    assert (process.wait(30), b"did not stop within the grace period of 2 s" in process.stderr.read()) == (143, True)
    session.assert_it_stops_writing()


@pytest.mark.parametrize("kind", KINDS)
def test_a_second_ctrl_c_skips_the_wait_and_a_second_sigterm_does_not(namespace, kind):
    session = Session(namespace, kind)
    process = session.spawn(STUBBORN, "--grace-period=200")
    process.terminate()
    time.sleep(0.5)
    process.terminate()
    time.sleep(1)
    assert process.poll() is None
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 143
    session.assert_it_stops_writing()


@pytest.mark.parametrize("kind", ["shell", "ephemeral"])
@pytest.mark.parametrize("way", ["cut", "unreachable", "killed", "killed while it waits"])
def test_without_its_client_the_container_signals_the_command_once(namespace, relay, kind, way):
    session = Session(namespace, kind)
    # It fills the pipe first, so its trap can print only if something reads in the client's place.
    process = session.spawn(
        TRAPPING.replace("'echo TERM", "'seq 99999; echo TERM") if way == "cut" else TRAPPING, through=relay
    )
    if way == "killed while it waits":
        process.terminate()
        wait_until(lambda: session.log)
    if way == "unreachable":
        # An attach that is dropped before the runtime has taken it closes no stdin. Only the first lease ends that.
        time.sleep(2)
    {"cut": relay.cut, "unreachable": relay.close}.get(way, process.kill)()
    assert process.wait(60) == (69 if way in ("cut", "unreachable") else -9)
    if way == "cut":
        assert (session.log, len(namespace.pods())) == (CLEAN, kind != "shell")
    wait_until(lambda: session.log == CLEAN, 15)


def test_with_no_right_to_attach_a_cut_still_stops_the_command_in_order(make_namespace, relay):
    namespace = make_namespace(rules=[rule("pods", "*"), rule("pods/exec", "*")])
    session = Session(namespace, "shell")
    process = session.spawn(TRAPPING, "--timeout=100s", "--grace-period=50", through=relay)
    [spec] = [pod["spec"] for pod in namespace.pods()]
    assert (spec["activeDeadlineSeconds"], spec["terminationGracePeriodSeconds"]) == (160, 50)
    relay.cut()
    assert (process.wait(30), session.log, namespace.pods()) == (69, CLEAN, [])


def test_when_no_second_exec_is_allowed_the_kubelet_sends_the_signal(namespace, proxy):
    session = Session(namespace, "shell")
    process = session.spawn(TRAPPING, "--grace-period=200", through=proxy)
    proxy.answer(r"/exec\?", 401)
    process.terminate()
    assert (process.wait(30), session.log, namespace.pods()) == (143, CLEAN, [])


@pytest.mark.parametrize(("kind", "image"), [("shell", "bash"), ("keep", "dash"), ("exec", "numeric")])
def test_a_prompt_gets_sighup(namespace, kind, image):
    session = Session(namespace, kind, image)
    terminal = namespace.terminal(*session.words(None, "--grace-period=200"))
    terminal.expect(r"\$ ")
    terminal.send(f"trap 'echo HUP >>{session.path}; exit' HUP; sh -c 'echo $((6 * 7)); exec sleep 300'\r")
    terminal.expect("42")
    terminal.process.terminate()
    assert (terminal.wait(), session.log) == (143, "HUP\n")


def test_a_command_on_a_terminal_gets_sigterm(namespace):
    session = Session(namespace, "shell")
    terminal = namespace.terminal(*session.words(TRAPPING, "--grace-period=200"))
    terminal.expect("up")
    terminal.process.terminate()
    assert (terminal.wait(), session.log, "bye" in terminal.output) == (143, CLEAN, True)


def test_a_job_that_ignores_sighup_survives_the_prompt(namespace):
    terminal = start(namespace).terminal("exec", "web")
    terminal.expect(r"\$ ")
    terminal.send("(trap '' HUP; exec sleep 300) & sleep 0.5; echo $((6 * 7))\r")
    terminal.expect("42")
    terminal.hang_up()
    assert terminal.wait() == 129
    time.sleep(1)
    assert sorted(processes(namespace, zombies=False)) == ["sleep 300", "sleep 9999"]


@pytest.mark.parametrize(("kind", "stdin"), [("keep", "true"), ("keep", "false"), ("exec", "true"), ("exec", "false")])
@pytest.mark.parametrize("way", ["cut", "killed"])
def test_a_command_that_runs_on_is_not_blocked_by_its_output(namespace, relay, kind, stdin, way):
    session = Session(namespace, kind)
    script = "echo up; sleep 3; seq 200000; seq 200000 >&2; echo done >>$LOG"
    process = session.spawn(script, f"--stdin={stdin}", through=relay)
    time.sleep(1.5)
    relay.cut() if way == "cut" else process.kill()
    assert process.wait(30) == (69 if way == "cut" else -9)
    wait_until(lambda: session.log == "done\n", 20)
    if kind == "exec":
        assert_untouched(namespace)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["cut", "killed"])
def test_half_of_the_input_is_not_taken_for_all_of_it(namespace, relay, kind, way):
    session = Session(namespace, kind)
    script = "trap 'echo TERM >>$LOG; exit' TERM; echo up; cat >/dev/null && echo commit >>$LOG"
    process = session.spawn(script, "-i", through=relay)
    process.stdin.write(b"half\n")
    process.stdin.flush()
    time.sleep(2)
    relay.cut() if way == "cut" else process.kill()
    assert wait_until(lambda: session.log, 20) == "TERM\n"


def test_a_child_with_a_session_of_its_own_is_stopped_too(namespace):
    process = Session(namespace, "exec").spawn("setsid sh -c 'setsid sleep 88 & echo up; wait'; echo")
    process.terminate()
    assert process.wait(30) == 143
    assert_untouched(namespace, zombies=False)


def test_a_reader_that_has_stalled_does_not_block_the_trap(namespace):
    session = Session(namespace, "exec")
    process = session.spawn(TRAPPING.replace("sleep 300", "yes"), "--grace-period=200")
    time.sleep(1)
    process.terminate()
    assert (process.wait(60), session.log) == (143, CLEAN)


def test_an_idle_prompt_is_closed_after_a_cut(namespace, relay):
    terminal = start(namespace).through(relay).terminal("exec", "web")
    terminal.expect(r"\$ ")
    time.sleep(1)
    relay.cut()
    assert terminal.wait() == 69
    wait_until(lambda: processes(namespace, zombies=False) == ["sleep 9999"], 15)


def test_on_a_terminal_a_command_runs_on_until_its_output_blocks_and_is_then_stopped(namespace, relay):
    session = Session(namespace, "exec")
    script = "trap 'echo TERM >>$LOG; exit' TERM; echo up; sleep 4; echo quiet >>$LOG; seq 999999 & wait"
    terminal = namespace.through(relay).terminal(*session.words(script, "-it"))
    terminal.expect("up")
    relay.cut()
    assert terminal.wait() == 69
    wait_until(lambda: session.log == "quiet\nTERM\n", 30)
    assert_untouched(namespace, zombies=False)


@pytest.mark.parametrize("kind", ["exec", "keep"])
def test_a_signal_while_the_exec_connects_stops_the_command(namespace, proxy, kind):
    session = Session(namespace, kind)
    process = namespace.through(proxy).spawn(*session.words("sleep 2; echo ran >>$LOG"))

    def interrupt(request):
        if "+wrapper" in request.line.replace("%20", "+")[:200]:
            process.terminate()
            time.sleep(0.5)

    proxy.hooks.append(interrupt)
    assert (process.wait(30), process.stderr.read()) == (143, b"")
    time.sleep(2.5)
    assert session.log == ""


def test_deleting_a_kept_pod_lets_what_runs_in_it_clean_up(namespace):
    session = Session(namespace, "keep")
    process = session.spawn(TRAPPING, "--grace-period=200")
    [pod] = namespace.pods()
    namespace.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false")
    assert (process.wait(30), session.log) == (69, CLEAN)
    wait_until(lambda: namespace.pods() == [], 30)
