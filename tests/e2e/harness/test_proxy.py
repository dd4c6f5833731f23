"""The proxies' faults, as real kubectl meets them."""

import socket
import time

import pytest

from tests.harness.cluster.proxy import Proxy
from tests.harness.cluster.waiting import wait_until

VERSION = ("get", "--raw=/version")


def test_the_relay_delays_and_stalls(namespace, relay):
    routed = namespace.through(relay)
    relay.latency = 0.2
    started = time.monotonic()
    routed.kubectl(*VERSION)
    assert time.monotonic() - started > 0.8
    relay.latency = 0
    relay.stall()
    assert routed.kubectl(*VERSION, "--request-timeout=1s", check=False).returncode == 1
    relay.resume()
    routed.kubectl(*VERSION)


@pytest.mark.parametrize("fault", [lambda relay: relay.cut(), lambda relay: setattr(relay, "idle_timeout", 0.2)])
def test_the_relay_drops_a_connection(relay, fault):
    with socket.create_connection(("127.0.0.1", relay.port), timeout=5) as connection:
        wait_until(lambda: relay.connections)
        fault(relay)
        assert connection.recv(1) == b""


def test_the_proxy_answers_in_the_servers_place(namespace, proxy):
    proxy.answer("GET /version", 429, times=1, headers={"Retry-After": "0"})
    namespace.through(proxy).kubectl(*VERSION)
    assert [(request.line, request.status) for request in proxy.requests] == [("GET /version", s) for s in (429, 200)]


def test_the_proxy_loses_a_reply(namespace, proxy):
    proxy.lose_reply("POST .*/configmaps")
    assert namespace.through(proxy).kubectl("create", "configmap", "made", check=False).returncode == 1
    namespace.kubectl("get", "configmap", "made")


def test_streams_pass_under_a_prefix_with_and_without_websockets(cluster, make_namespace):
    namespace = make_namespace(level=None)
    namespace.kubectl("run", "idle", "--image=lab.invalid/root:1", "--", "sleep", "600")
    wait_until(lambda: namespace.pods()[0]["status"]["phase"] == "Running", 60)
    with Proxy(cluster, prefix="/k8s/one") as proxy:
        routed = namespace.through(proxy)
        assert routed.kubectl("exec", "-i", "idle", "--", "wc", "-c", input="x" * 5_000_000).stdout == "5000000\n"
        proxy.refuse_websockets()
        assert routed.kubectl("exec", "idle", "--", "echo", "hello").stdout == "hello\n"
    upgrades = [(request.header("Upgrade"), request.status) for request in proxy.requests if request.header("Upgrade")]
    assert upgrades == [("websocket", 101), ("websocket", 400), ("SPDY/3.1", 101)]
