"""The store with a real keyring, and real clients as callers, through the `cache` source."""

import subprocess
import sys

import pytest

from kubectl_secure.exec_credential import V1, V1BETA1
from tests.harness.cluster import kubeconfig
from tests.harness.credentials.cache_fixtures import PAIR, contents, forget_memory


def test_fifty_callers_cause_one_run(workstation, plugin, keyring):
    plugin.plan(delay=1)
    callers = [
        workstation.spawn("credential", "cache", *plugin.watched, "--", *plugin.command, env=keyring.env)
        for _ in range(50)
    ]
    assert len({caller.communicate(timeout=120) for caller in callers}) == 1
    assert ({caller.returncode for caller in callers}, len(plugin.runs), len(keyring.secrets())) == ({0}, 1, 1)


def test_with_a_keyring_nothing_is_on_disk_in_clear_and_it_outlives_a_reboot(workstation, ask, plugin, keyring):
    first = ask(env=keyring.env)
    plugin.plan(status=PAIR | {"token": "x" * 100_000})
    pair = ask("--account=b", env=keyring.env)
    [key] = keyring.secrets()
    assert len(key) < 100
    assert b"secret-" not in contents(workstation.home) and key not in contents(workstation.home)
    assert b"secret-private-key" not in contents(workstation.runtime)
    state = workstation.home / ".local/state/kubectl-secure/credentials"
    assert {path.stat().st_mode & 0o077 for path in (state, *state.rglob("*"))} == {0}
    forget_memory(workstation)
    assert (ask(env=keyring.env), ask("--account=b", env=keyring.env), len(plugin.runs)) == (first, pair, 2)
    assert keyring.secrets() == [key]


@pytest.mark.parametrize("fault", ["locked", "frozen"])
def test_a_keyring_that_cannot_be_read_makes_no_second_store(workstation, ask, plugin, keyring, fault):
    first = ask(env=keyring.env)
    [key] = keyring.secrets()
    if fault == "locked":
        keyring.lock()
        assert ask(env=keyring.env) == first
        forget_memory(workstation)
        assert "keyring is locked" in ask(env=keyring.env, code=69)
    else:
        forget_memory(workstation)
        with keyring.frozen():
            assert "no answer" in ask(env=keyring.env, code=69)
        assert keyring.secrets() == [key]
    assert (contents(workstation.runtime), len(plugin.runs)) == (b"", 1)


def wrap(namespace, plugin, version=V1BETA1):
    stanza = {"apiVersion": version, "command": "kubectl-secure", "interactiveMode": "IfAvailable"}
    stanza |= {"args": ["credential", "cache", *plugin.watched, "--", *plugin.command], "provideClusterInfo": True}
    kubeconfig.write(namespace.kubeconfig, namespace.cluster.connection, {"exec": stanza}, namespace.name)


@pytest.mark.parametrize("version", [V1, V1BETA1])
def test_kubectl_and_the_python_client_as_callers(namespace, plugin, version):
    plugin.plan(status={"token": namespace.token})
    wrap(namespace, plugin, version)
    for _ in range(2):
        done = namespace.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
        assert (done.stdout, done.stderr) == (namespace.user, "")
    assert len(plugin.runs) == 1
    script = "import kubernetes as k; k.config.load_kube_config(); api = k.client.CoreV1Api()\n"
    script += f"print([len(api.list_namespaced_pod({namespace.name!r}).items) for _ in range(3)])"
    plugin.plan(
        status={"token": namespace.token}, life=240
    )  # Under five minutes, that client asks before every request.
    done = subprocess.run(
        [sys.executable, "-c", script], env=namespace.env | {"NEW": "1"}, capture_output=True, text=True
    )
    assert (done.stdout, len(plugin.runs)) == ("[0, 0, 0]\n", 2)


def test_our_own_commands_evict_what_the_server_rejects(namespace, plugin):
    plugin.plan(status={"token": "revoked"})
    wrap(namespace, plugin)
    assert (namespace.secure("cleanup").returncode, len(plugin.runs)) == (77, 2)
    plugin.plan(status={"token": namespace.token})
    assert (namespace.secure("shell", "--dry-run=server").returncode, len(plugin.runs)) == (0, 3)
