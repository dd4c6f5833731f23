"""`exec --image`."""

import contextlib
import json
import random
import signal

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.results import output
from tests.harness.target_pods import DISTROLESS, RESTRICTED, assert_untouched, container, get, rule, start

DEBUG = ("exec", "web", "--image=lab.invalid/root:1")
WAIT = ("--", "sh", "-c", "setsid sleep 300 & echo up; sleep 301")
ADD = rule("pods/ephemeralcontainers", "patch")


@pytest.fixture
def debugger(namespace):
    namespace.grant([ADD])
    return namespace


def added(namespace):
    return get(namespace)["spec"].get("ephemeralContainers", [])


def assert_all_ended(namespace, count):
    def ended():
        return sum("terminated" in s["state"] for s in get(namespace)["status"].get("ephemeralContainerStatuses", []))

    wait_until(lambda: ended() == count, 20)
    assert len(added(namespace)) == count
    assert get(namespace)["status"]["containerStatuses"][0]["restartCount"] == 0


@pytest.mark.parametrize("fixture", ["namespace", "psp_namespace"])
def test_it_runs_as_the_target_with_exact_streams_and_ends(request, fixture):
    namespace = start(request.getfixturevalue(fixture))
    namespace.grant([ADD])
    data = random.Random(1).randbytes(500_000)
    script = "sleep 300 & cat /proc/1/root/app/private -; echo $A >&2; exit 9"
    done = namespace.secure(*DEBUG, "-iq", "--env=A=$(B)", "--", "sh", "-c", script, input=data)
    assert (done.returncode, done.stderr, done.stdout == b"only uid 1234 reads this\n" + data) == (9, b"$(B)\n", True)
    assert_all_ended(namespace, 1)
    assert_untouched(namespace, zombies=False)  # The command orphans its own `sleep`.


@pytest.mark.parametrize("way", [signal.SIGTERM, signal.SIGKILL, "cut"])
def test_it_ends_on_every_way_out(debugger, relay, way):
    process = start(debugger).through(relay).spawn(*DEBUG, *WAIT)
    assert process.stdout.readline() == b"up\n"
    relay.cut() if way == "cut" else process.send_signal(way)
    assert process.wait(30) == {signal.SIGTERM: 143, signal.SIGKILL: -9, "cut": 69}[way]
    assert_all_ended(debugger, 1)
    assert_untouched(debugger, zombies=False)


@pytest.mark.parametrize("image", ["dash", "bash"])
def test_every_sh_takes_its_children_with_it(debugger, image):
    process = start(debugger).spawn("exec", "web", f"--image=lab.invalid/{image}:1", *WAIT)
    assert process.stdout.readline() == b"up\n"
    process.kill()
    assert_all_ended(debugger, 1)
    assert_untouched(debugger, zombies=False)


def test_it_ends_without_the_right_to_attach_or_watch(make_namespace):
    namespace = start(make_namespace(rules=[ADD, rule("pods", "get"), rule("pods/exec", "get", "create")]))
    assert output(namespace.secure(*DEBUG, "--", "id", "-u")) == "1234\n"
    assert_all_ended(namespace, 1)


def test_the_edit_role_is_pointed_to_shell_like(namespace):
    done = start(namespace).secure(*DEBUG, "--", "true")
    assert (done.returncode, b"--like web" in done.stderr, added(namespace)) == (77, True, [])


def test_neither_a_dry_run_nor_a_refusal_adds_anything(debugger):
    start(debugger)
    for mode in ("client", "server"):
        pod = json.loads(output(debugger.secure(*DEBUG, f"--dry-run={mode}", "-ojson")))
        assert [ours["targetContainerName"] for ours in pod["spec"]["ephemeralContainers"]] == ["app"]
    assert debugger.secure(*DEBUG, "--uid=0", "--", "true").returncode == 77
    assert added(debugger) == []


def test_a_root_target_is_joined_as_root_where_policy_allows(make_namespace):
    namespace = start(make_namespace(level=None), container(image="lab.invalid/root:1", securityContext={}))
    namespace.grant([ADD])
    assert output(namespace.secure(*DEBUG, "--", "id", "-u")) == "0\n"
    assert_all_ended(namespace, 1)


def test_a_policy_that_pins_the_user_is_met_before_anything_is_added(debugger):
    start(debugger)
    api, name = "/apis/admissionregistration.k8s.io/v1", {"name": debugger.name}
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ADD["resources"]}]
    here = {"matchLabels": {"kubernetes.io/metadata.name": debugger.name}}
    pinned = "object.spec.ephemeralContainers.all(c, c.securityContext.runAsUser == 4000)"
    specs = {
        "validatingadmissionpolicies": {
            "matchConstraints": {"resourceRules": rules, "namespaceSelector": here},
            "validations": [{"expression": pinned}],
        },
        "validatingadmissionpolicybindings": {"policyName": debugger.name, "validationActions": ["Deny"]},
    }
    with contextlib.ExitStack() as undo:
        for plural, spec in specs.items():
            debugger.cluster.api("POST", f"{api}/{plural}", {"metadata": name, "spec": spec})
            undo.callback(debugger.cluster.request, "DELETE", f"{api}/{plural}/{debugger.name}")
        wait_until(lambda: debugger.secure(*DEBUG, "--no-repair", "--dry-run=server").returncode == 77)
        done = debugger.secure(*DEBUG, "--", "id", "-u")
    assert (output(done), b"repaired:" in done.stderr, b"--uid 1234" in done.stderr) == ("4000\n", True, True)
    assert_all_ended(debugger, 1)


def test_a_lost_reply_adds_no_second_container(debugger, proxy):
    proxy.lose_reply(r"^PATCH (?!.*dryRun)")
    assert output(start(debugger).through(proxy).secure(*DEBUG, "--", "echo", "once")) == "once\n"
    assert ["dryRun" in line for line in proxy.lines if line.startswith("PATCH")] == [True, False]
    assert_all_ended(debugger, 1)


def test_only_our_own_faults_stop_the_start(debugger):
    start(debugger, container(), container("broken", "lab.invalid/absent:1", imagePullPolicy="Never"))
    done = debugger.secure("exec", "web", f"--image={DISTROLESS}", "--", "true")
    assert (done.returncode, b"has no shell" in done.stderr) == (69, True), done.stderr
    assert output(debugger.secure(*DEBUG, "--", "echo", "fine")) == "fine\n"


def test_the_note_names_the_flags_that_open_the_files(debugger):
    start(debugger, container(image=DISTROLESS, securityContext=RESTRICTED | {"runAsUser": 7, "runAsGroup": 8}))
    look = ("--", "ls", "/proc/1/root/sleep")
    done = debugger.secure(*DEBUG, "--uid=9", *look)
    assert (done.returncode, b"--uid 7 --gid 8" in done.stderr) == (1, True), done.stderr
    done = debugger.secure(*DEBUG, *look)
    assert (done.returncode, b"closed" in done.stderr) == (0, False)


def test_the_offer_on_a_terminal(debugger):
    start(debugger, container(image=DISTROLESS))
    terminal = debugger.terminal("exec", "web")
    terminal.expect(r"never be removed.*\[y/N\]")
    terminal.send("\r")
    assert (terminal.wait(), added(debugger)) == (69, [])

    terminal = debugger.terminal("exec", "-it", "web", "--", "sh")
    terminal.expect(r"busybox.*\[y/N\]")
    terminal.send("y\r")
    terminal.expect(r"\$ ")
    terminal.send("ps; exit 5\r")
    terminal.expect("/sleep 2147483647")
    assert (terminal.wait(), terminal.attributes()) == (5, terminal.attributes_before)
    assert_all_ended(debugger, 1)


def test_no_repair_gives_back_a_seccomp_profile(debugger):
    """The pod has a profile only on its own container, and `restricted` wants one for ours."""
    done = start(debugger).secure(*DEBUG, "--seccomp=none", "--", "true")
    assert (done.returncode, b"seccomp" in done.stderr, added(debugger)) == (77, True, []), done.stderr
    done = debugger.secure(*DEBUG, "--seccomp=localhost/a.json", "--dry-run=server", "-ojson")
    [ours] = json.loads(output(done))["spec"]["ephemeralContainers"]
    assert ours["securityContext"]["seccompProfile"] == {"type": "Localhost", "localhostProfile": "a.json"}
