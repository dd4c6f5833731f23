"""Give real kubectl and our code the same files and flags, and compare what a server receives from each."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from kubectl_secure.api.kubectl import ignored_by_kubectl
from kubectl_secure.errors import Failure
from kubectl_secure.kubeconfig.flags import GlobalFlags
from tests.harness.connection.client import (
    Client,
    Plugin,
    bearer,
    embedded,
    id_token,
    key_pair,
    oidc_user,
    write_kubeconfig,
)
from tests.harness.connection.servers import Recorder, serving

SEEDS = int(os.environ.get("DIFFERENTIAL_SEEDS", 60))
NAMES = ("a", "b")


@pytest.fixture
def kubectl(cluster):
    """Whether kubectl got through to a configured server. Its last resort is a decoy here, not localhost:8080."""
    with serving(Recorder()) as decoy:

        def create(flags):
            command = [cluster.kubectl_path, "create", "configmap", "x", *GlobalFlags(**flags).as_arguments()]
            environment = os.environ | {"KUBERNETES_MASTER": decoy.url}
            done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
            return done.returncode == 0 and not decoy.seen

        yield create


def create(client):
    client.request("POST", f"/api/v1/namespaces/{client.target.namespace}/configmaps")


def some(rng, chance, **options):
    return {key: value for key, value in options.items() if rng.random() < chance}


def random_cluster(rng, label, url, authority):
    trust = [{"certificate-authority": "ca"}, {"certificate-authority-data": embedded(authority.pem)}]
    trust += [{"insecure-skip-tls-verify": True}]
    name = some(rng, 0.2, **{"tls-server-name": rng.choice(["api.test", "wrong.test"])})
    conflict = rng.choice(trust) if rng.random() < 0.1 else {}
    return {"server": f"{url}/{label}{rng.choice(['', '/'])}", **rng.choice(trust), **name, **conflict}


def random_user(rng, label, authority):
    kinds = [{"token": label}, {"tokenFile": "token"}, {"token": label, "tokenFile": rng.choice(["token", "absent"])}]
    kinds += [{"username": label, "password": "pä:ss"}, key_pair(*authority.issue(label))]
    kinds += [{"client-certificate": "crt", "client-key": "key"}]
    kinds += [
        {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin", "interactiveMode": "Never"}}
    ]
    user = rng.choice(kinds) | (rng.choice(kinds) if rng.random() < 0.2 else {})
    if rng.random() < 0.3:
        details = {"as-uid": "7", "as-groups": [label, "é"], "as-user-extra": {"a.test/k é%": ["1", "2"]}}
        user |= some(rng, 0.9, **{"as": f"zoë-{label}"}) | some(rng, 0.5, **details)
    return user


def random_file(rng, folder, url, authority):
    Plugin(f"{folder}/plugin", token=f"{folder}-plugin")
    certificate, key = authority.issue(folder)
    for name, content in {"ca": authority.pem, "token": f"{folder}\n".encode(), "crt": certificate, "key": key}.items():
        Path(folder, name).write_bytes(content)
    makers = {
        "cluster": lambda label: random_cluster(rng, label, url, authority),
        "user": lambda label: random_user(rng, label, authority),
        "context": lambda label: (
            {"cluster": rng.choice(NAMES), "user": rng.choice(NAMES)} | some(rng, 0.5, namespace=label)
        ),
    }
    document = some(rng, 0.7, **{"current-context": rng.choice(NAMES)})
    for kind, make in makers.items():
        document[f"{kind}s"] = [{"name": n, kind: make(f"{folder}-{n}")} for n in NAMES if rng.random() < 0.7]
    Path(folder, "config").write_text(json.dumps(document))
    return f"{folder}/config"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_files_and_flags(seed, kubectl, recorder, authority, monkeypatch):
    rng = random.Random(seed)
    files = [random_file(rng, folder, recorder.url, authority) for folder in ("one", "two", "three")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(rng.sample([*files, "absent", ""], 5)))
    flags = some(rng, 0.2, context=rng.choice(NAMES), cluster=rng.choice(NAMES), user=rng.choice(NAMES))
    flags |= some(rng, 0.15, namespace="flag", token="flag", as_user="flag", server=f"{recorder.url}/flag")
    flags |= some(rng, 0.08, kubeconfig=files[0], as_groups=("g", "h"), as_uid="9", tls_server_name="api.test")
    flags |= some(rng, 0.08, certificate_authority="two/ca", insecure_skip_tls_verify=True)
    if rng.random() < 0.1:
        flags |= {"client_certificate": "two/crt", "client_key": "two/key"}

    theirs = recorder.seen.pop() if kubectl(flags) else None
    try:
        client = Client(**flags)
        create(client)
    except Failure as failure:
        assert theirs is None, failure.message
        return
    ours = recorder.seen.pop()
    if ignored_by_kubectl(client.target):
        assert (("authorization", "Bearer flag") in ours["headers"]) == ("token" in flags)
        assert ours["certificate"] == ("two" if "client_key" in flags else None)
    elif client.target.identity.anonymous:
        assert theirs is None  # kubectl prompts for a user name, and we never do.
    else:
        assert ours == theirs


@pytest.mark.parametrize("server", ["127.0.0.1:{}", "http://127.0.0.1:{}/k8s/x?y", "http://me:p%40ss@127.0.0.1:{}"])
def test_servers_without_tls(kubectl, authority, server):
    with serving(Recorder()) as plain:
        cluster = {"server": server.format(plain.port), "certificate-authority-data": embedded(authority.pem)}
        flags = {"kubeconfig": write_kubeconfig(cluster, {"token": "t", "as": "a"})}
        assert kubectl(flags)
        create(Client(**flags))
    assert plain.seen[0] == plain.seen[1]


def test_a_password_in_the_url_outranks_the_users_token(kubectl, recorder):
    cluster = {"server": recorder.url.replace("//", "//me:pass@"), "insecure-skip-tls-verify": True}
    flags = {"kubeconfig": write_kubeconfig(cluster, {"token": "t"})}
    assert kubectl(flags)
    create(Client(**flags))
    assert recorder.seen[0] == recorder.seen[1]


def test_a_plugin_is_told_the_same(kubectl, recorder, authority):
    Path("ca").write_bytes(authority.pem)
    settings = {"audience": "7", "retries": 7, "fips": True}
    cluster = {"server": recorder.url + "/", "certificate-authority": "ca", "tls-server-name": "api.test"}
    cluster["extensions"] = [{"name": "client.authentication.k8s.io/exec", "extension": settings}]
    plugin = Plugin(token="t")
    flags = {"kubeconfig": write_kubeconfig(cluster, plugin.user(provideClusterInfo=True, args=["$HOME"]))}
    assert kubectl(flags)
    create(Client(**flags))
    assert plugin.runs[0] == plugin.runs[1]
    assert plugin.runs[1]["info"]["spec"]["cluster"]["config"] == settings


def test_kubectl_refreshes_an_expired_id_token(cluster, recorder, monkeypatch):
    monkeypatch.setenv("KUBECTL_PATH", str(cluster.kubectl_path))
    fresh = id_token(2**33)
    answer = {"access_token": "a", "token_type": "Bearer", "id_token": fresh}
    with serving(Recorder(reply=lambda _: {"token_endpoint": f"{issuer.url}/token", **answer})) as issuer:
        user = oidc_user(id_token(1), **{"idp-issuer-url": issuer.url, "client-id": "c", "refresh-token": "r"})
        client = Client.of({"server": recorder.url, "insecure-skip-tls-verify": True}, user)
        assert client.authenticator.headers() == bearer(fresh)
    assert issuer.seen[-1]["path"] == "/token"
