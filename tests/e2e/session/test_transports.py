"""Sessions through proxies, on an old server, and with narrow roles."""

import random
import subprocess

import pytest

from tests.harness.cluster.proxy import Proxy, Relay

DATA = random.Random(1).randbytes(1_000_000)
ECHO = ("shell", "--", "sh", "-c", "cat; echo err >&2; exit 9")
PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get", "list", "watch", "delete"]}


def rule(resource, *verbs):
    return {"apiGroups": [""], "resources": [resource], "verbs": list(verbs)}


def assert_exact(namespace, *flags):
    done = namespace.secure(*flags, *ECHO, input=DATA)
    assert (done.returncode, done.stderr, done.stdout == DATA) == (9, b"err\n", True)
    assert namespace.pods() == []


def test_a_server_before_v5_streams(psp_namespace):
    assert_exact(psp_namespace)
    process = psp_namespace.spawn("shell", "--", "echo", "no stdin", stdin=subprocess.DEVNULL)
    assert (process.wait(60), process.stdout.read()) == (0, b"no stdin\n")


def test_a_proxy_that_refuses_websockets(namespace, proxy):
    proxy.refuse_websockets()
    assert_exact(namespace.through(proxy))


def test_a_server_under_a_path_prefix(namespace, cluster):
    with Proxy(cluster, prefix="/k8s/clusters/c-1") as proxy:
        assert_exact(namespace.through(proxy))


def test_a_role_with_only_create_on_exec_and_no_events(make_namespace):
    assert_exact(make_namespace(rules=[PODS, rule("pods/exec", "create"), rule("pods/attach", "create")]))


def test_a_role_that_can_neither_read_nor_watch(make_namespace):
    assert_exact(make_namespace(rules=[rule("pods", "create", "delete"), rule("pods/exec", "get", "create")]))


def test_with_no_way_to_the_command_nothing_is_created(make_namespace, proxy):
    namespace = make_namespace(rules=[PODS]).through(proxy)
    done = namespace.secure("shell", "--", "true")
    assert done.returncode == 77
    assert b"pods/exec" in done.stderr
    assert not [line for line in proxy.lines if line.startswith("POST /api/v1") and "dryRun" not in line]


def test_every_create_follows_a_dry_run_and_the_command_runs_once(namespace, proxy):
    """Requests are not counted, since on a slow node the exec is sent again until the container is there."""
    done = namespace.through(proxy).secure("shell", "--", "sh", "-c", "echo ran >>/tmp/runs; sleep 0.2; cat /tmp/runs")
    assert (done.returncode, done.stdout) == (0, b"ran\n")
    assert ["dryRun=All" in line for line in proxy.lines if line.startswith("POST /api/v1")] == [True, False]


def test_impersonation_reaches_the_streams(namespace, make_namespace, proxy):
    outsider = make_namespace(cluster_rules=[rule("serviceaccounts", "impersonate")]).through(proxy)
    assert outsider.secure("shell", "-n", namespace.name, "--", "true").returncode == 77
    assert_exact(outsider, "-n", namespace.name, "--as", namespace.user)
    upgrades = [request for request in proxy.requests if request.header("Upgrade")]
    # The exec and the attach. On a slow node, the exec is sent again until the container is there.
    assert len(upgrades) >= 2
    assert {request.header("Impersonate-User") for request in upgrades} == {namespace.user}


def test_an_idle_session_outlives_a_proxy_that_drops_silence(namespace, cluster):
    with Relay(cluster, idle_timeout=7) as relay:
        done = namespace.through(relay).secure("shell", "--", "sh", "-c", "sleep 16; echo awake")
    assert (done.returncode, done.stdout, namespace.pods()) == (0, b"awake\n", [])


@pytest.mark.parametrize("websockets", [True, False])
def test_a_cut_stream_is_never_success(namespace, proxy, websockets):
    if not websockets:
        proxy.refuse_websockets()
    process = namespace.through(proxy).spawn("shell", "--", "sh", "-c", "echo up; sleep 30")
    assert process.stdout.readline() == b"up\n"
    proxy.cut()
    assert (process.wait(30), namespace.pods()) == (69, [])
    assert b"cut" in process.stderr.read()


def test_a_lost_reply_to_the_create_makes_no_second_pod(namespace, proxy):
    create = r"^POST \S+/pods\?(?!.*dryRun)"
    proxy.lose_reply(create)
    assert_exact(namespace.through(proxy))
    assert sum(line.startswith("POST /api/v1") and "dryRun" not in line for line in proxy.lines) == 1


def test_throttling_is_waited_out(namespace, proxy):
    proxy.answer(r"^(POST|DELETE) /api/v1|/exec\?", 429, times=3, headers={"Retry-After": "0"})
    assert_exact(namespace.through(proxy))


def test_an_unreachable_cluster(namespace, relay):
    through = namespace.through(relay)
    relay.close()
    done = through.secure("shell", "--", "true")
    assert done.returncode == 69
    assert done.stderr.startswith(b"error: ")


def test_a_failed_attach_is_tried_again(namespace, proxy):
    proxy.answer(r"/attach\?", 502, times=1)
    assert_exact(namespace.through(proxy))
    assert sum("/attach?" in line for line in proxy.lines) == 2


def test_a_stalled_network_ends_every_kind_of_session(namespace, relay):
    wait = ("--", "sh", "-c", "echo up; sleep 300")
    through = namespace.through(relay)
    idle, typing = (through.spawn("shell", *wait, bufsize=0) for _ in range(2))
    logging = through.spawn("run", "job", "--image=lab.invalid/numeric:1", "--rm", "--attach", *wait)
    assert [process.stdout.readline() for process in (idle, typing, logging)] == [b"up\n"] * 3
    relay.stall()
    typing.stdin.write(b"hello?\n")
    assert [process.wait(130) for process in (idle, typing, logging)] == [69] * 3
