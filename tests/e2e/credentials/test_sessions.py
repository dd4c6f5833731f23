"""`auth login`, `logout` and `status`."""

import json
import os
from pathlib import Path

import pytest

from tests.harness.credentials.auth_commands import V1BETA1, auth, plugin, runs, status, whoami, write_user

CACHE = ("cache", "--ttl=1h", "--")


def ours(*words, **more) -> dict:
    return {"exec": {"apiVersion": V1BETA1, "command": "kubectl-secure", "args": ["credential", *words], **more}}


@pytest.fixture
def cached(namespace):
    env = [{"name": "PROFILE", "value": "prod"}]
    write_user(
        namespace, ours(*CACHE, plugin(namespace.home, namespace.token)["command"], env=env, provideClusterInfo=True)
    )
    return namespace


def test_login_gets_the_identity_that_kubectl_gets(cached):
    assert [(row["users"], row["state"]) for row in status(cached)] == [(["test"], "absent")]
    assert not os.listdir(cached.runtime) and not Path(cached.env["XDG_STATE_HOME"]).exists()

    assert cached.user in auth(cached, "--context=test", "login")[0]
    assert whoami(cached) == cached.user
    assert runs(cached.home) == ["prod"]
    (row,) = status(cached)
    assert (row["who"], row["users"], row["state"], row["canRefresh"]) == (cached.user, ["test"], "valid", True)
    text = auth(cached, "status")[0]
    assert "Stored:  in memory, until" in text
    assert cached.token not in text + json.dumps(row)

    # In another environment, as a later terminal has.
    assert "removed" in auth(cached, "logout", env={"LATER": "1"})[0]
    assert not [path for path in cached.runtime.rglob("*") if path.suffix == ".record" or "token-" in path.name]
    whoami(cached)
    assert len(runs(cached.home)) == 2


def test_logout_leaves_other_users_and_all_takes_the_unreadable(cached):
    stanza = ("--exec-command=kubectl-secure", f"--exec-api-version={V1BETA1}", "--exec-env=PROFILE=dev")
    words = (f"--exec-arg={word}" for word in ("credential", *CACHE, cached.home / "cloud"))
    cached.kubectl("config", "set-credentials", "dev", *stanza, *words)
    whoami(cached), whoami(cached, "--user=dev")
    auth(cached, "logout")
    (row,) = status(cached, "--user=dev")
    assert row["state"] == "valid"

    file = Path(row["store"]["file"])
    file.write_bytes(b"damaged")
    assert status(cached, "--user=dev")[0]["state"] == "unreadable"
    cached.kubeconfig.write_text("{")
    assert "could not be read" in auth(cached, "logout", "--all", code=69)[1]
    assert not file.exists() and not list(cached.runtime.rglob("token-*"))


def test_logout_leaves_a_stanza_with_the_same_arguments_in_another_kubeconfig(cached):
    whoami(cached)
    mine = cached.kubeconfig.read_text()
    cached.kubeconfig.write_text(mine.replace("value: prod", "value: dev").replace('"prod"', '"dev"'))
    whoami(cached)
    assert "left the plugin cloud" in auth(cached, "logout")[1]
    cached.kubeconfig.write_text(mine)
    whoami(cached)
    assert runs(cached.home) == ["prod", "dev"]


def test_a_locked_keyring_is_reported_and_does_not_prevent_a_logout(cached, keyring):
    cached.env |= keyring.env
    auth(cached, "login")
    keyring.lock()
    (row,) = status(cached)
    assert (row["state"], row["users"], row["store"]["kind"]) == ("locked", ["test"], "keyring")
    assert "keyring is locked" in auth(cached, "logout")[1]
    assert not Path(row["store"]["file"]).exists()


def test_a_certificate_is_set_up_once_approved_and_its_loss_is_announced(make_namespace):
    rule = {"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests"]}
    namespace = make_namespace(cluster_rules=[rule | {"verbs": ["create", "get"]}])
    words = ("setup", "certificate", f"--common-name={namespace.name}", "--token-cache-storage=disk")
    err = auth(namespace, *words, "--wait=0", code=69)[1]
    assert status(namespace)[0]["state"] == "pending"
    namespace.cluster.kubectl("certificate", "approve", err.partition("certificate approve ")[2].split()[0])
    auth(namespace, *words)
    assert whoami(namespace) == namespace.name
    assert [(row["who"], row["canRefresh"]) for row in status(namespace)] == [(namespace.name, False)]
    assert "needs a new approval" in auth(namespace, "logout")[1]
    assert status(namespace)[0]["state"] == "absent"
