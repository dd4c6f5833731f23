import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from kubectl_secure.api.kubectl import ignored_by_kubectl
from kubectl_secure.errors import UsageError
from kubectl_secure.exec_credential import V1
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import locate
from tests.harness.connection.client import Client, Plugin, embedded, key_pair, write_kubeconfig

PAIR = key_pair(b"certificate", b"s3cret")
HTTP = {"server": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ("https://api.test", ("https://api.test", "api.test", 443, True, "")),
        ("https://api.test:6443/", ("https://api.test:6443", "api.test", 6443, True, "")),
        ("https://api.test/k8s/x/?a=b#c", ("https://api.test/k8s/x", "api.test", 443, True, "/k8s/x")),
        ("https://api.test/é%2F", ("https://api.test/%C3%A9%2F", "api.test", 443, True, "/%C3%A9%2F")),
        ("https://[::1]:6443", ("https://[::1]:6443", "::1", 6443, True, "")),
        ("https://me:s3cret@api.test", ("https://api.test", "api.test", 443, True, "")),
        ("http://api.test", ("http://api.test", "api.test", 80, False, "")),
        ("api.test:6443", ("http://api.test:6443", "api.test", 6443, False, "")),
    ],
)
def test_server_urls(server, expected):
    target = Client.of({"server": server}).target
    assert (target.server, target.host, target.port, target.secure, target.path_prefix) == expected


@pytest.mark.parametrize(
    "server",
    ["ftp://a", "https://", "https://a:s3cret", "https://a:0", "https://[", "a/b", "https://a b", "http://a..b"],
)
def test_a_bad_server_is_refused_without_being_quoted(server):
    with pytest.raises(UsageError, match=r"^--server must be a URL such as https://host:6443, or a host:port pair$"):
        Client(server=server)


@pytest.mark.parametrize(
    ("entries", "flags", "problem"),
    [
        ({}, {"context": "x"}, "config: context 'x' is not defined"),
        ({}, {"cluster": "x"}, "config: cluster 'x' is not defined"),
        ({}, {"user": "x"}, "config: user 'x' is not defined"),
        ({"context": {"cluster": "x"}}, {}, "config: context 'here': its cluster 'x' is not defined"),
        ({"context": {"user": "x"}}, {}, "config: context 'here': its user 'x' is not defined"),
        ({"context": {"cluster": ""}}, {}, "config: context 'here': no cluster is set"),
        ({"cluster": {"server": ""}}, {}, "config: cluster 'c': no server is set"),
        ({"cluster": {"certificate-authority": "x"}}, {}, "cluster 'c': cannot read certificate-authority /"),
        ({"cluster": {"certificate-authority-data": "!"}}, {}, "certificate-authority-data is not base64"),
        ({"cluster": {"certificate-authority": "x", "certificate-authority-data": "eA=="}}, {}, "are both set"),
        ({"cluster": {"certificate-authority-data": "eA==", "insecure-skip-tls-verify": True}}, {}, "used together"),
        ({}, {"certificate_authority": "x", "insecure_skip_tls_verify": True}, "used together"),
        ({"cluster": {"insecure-skip-tls-verify": "maybe"}}, {}, "must be true or false"),
        ({"cluster": {"proxy-url": "ftp://me:s3cret@a"}}, {}, "proxy-url must be an http://"),
        ({}, {"tls_server_name": ".a"}, "tls-server-name '.a' is not a host name"),
        ({"user": {"token": "s3cret", "username": "me"}}, {}, "both a token and a username"),
        ({"user": {"token": ["s3cret"]}}, {}, "user 'u': token must be text"),
        ({"user": {"tokenFile": "a\0"}}, {}, "tokenFile holds a NUL"),
        ({"user": {"client-certificate": "x"}}, {}, "a client certificate needs client-key"),
        ({"user": {**PAIR, "client-key": "x"}}, {}, "client-key and client-key-data are both set"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, {}, "auth-provider 'gcp' is not supported"),
        ({"user": {"exec": {}, "auth-provider": {}}}, {}, "exec and auth-provider are both set"),
        ({"user": {"exec": {}}}, {}, "exec needs a command"),
        ({"user": {"exec": {"command": "x", "apiVersion": V1 + "alpha1"}}}, {}, "exec needs apiVersion"),
        ({"user": {"exec": {"command": "x", "apiVersion": V1}}}, {}, "exec needs interactiveMode"),
        ({}, {"client_key": "x"}, "--client-key needs --client-certificate"),
        ({}, {"password": "s3cret"}, "--password needs --username"),
        ({}, {"as_groups": ("g",)}, "impersonation needs a user name"),
        ({}, {"as_user": " "}, "impersonation needs a user name"),
        ({}, {"as_user": "a\r\nImpersonate-Group: g"}, "Impersonate-User holds a line break"),
        ({}, {"as_user": "a", "as_user_extra": ("k",)}, "--as-user-extra takes KEY=VALUE"),
        ({}, {"namespace": "../x"}, "namespace '../x' is not valid"),
        ({"cluster": HTTP}, {"token": "s3cret"}, "--token needs an https server"),
        ({"cluster": HTTP, "user": {"token": "s3cret"}}, {"user": "u"}, "--user needs an https server"),
    ],
)
def test_faults(entries, flags, problem):
    with pytest.raises(UsageError) as caught:
        Client(kubeconfig=write_kubeconfig(**entries), **flags)
    assert problem in caught.value.message
    assert "s3cret" not in caught.value.message
    assert "\n" not in caught.value.message


def test_no_kubeconfig_is_an_error_and_never_localhost(tmp_path):
    with pytest.raises(UsageError, match=f"no kubeconfig found at {tmp_path}/.kube/config"):
        Client()
    Path("empty").write_text("")
    with pytest.raises(UsageError, match="empty: no current-context is set"):
        Client(kubeconfig="empty")


def test_locate_needs_no_kubeconfig_unless_one_is_named():
    assert locate(GlobalFlags()) == (None, None)
    assert locate(GlobalFlags(context="a", namespace="b")) == ("a", "b")
    with pytest.raises(UsageError, match="cannot read"):
        locate(GlobalFlags(kubeconfig="missing"))
    write_kubeconfig(context={"namespace": "team", "cluster": "undefined"}, path=".kube/config")
    assert locate(GlobalFlags()) == ("here", "team")
    with pytest.raises(UsageError, match="context 'a' is not defined"):
        locate(GlobalFlags(context="a"))


@pytest.mark.parametrize(
    ("cluster", "user"),
    [({}, PAIR), ({}, {"tokenFile": "config"}), ({"server": "https://me:s3cret@127.0.0.1:1"}, {})],
)
def test_nothing_in_the_kubeconfig_outranks_the_token_flag(cluster, user):
    client = Client.of(cluster, user, token="flag")
    assert client.authenticator.headers() == [("Authorization", "Bearer flag")]
    assert client.authenticator.client_certificate() is None
    assert ignored_by_kubectl(client.target) == "--token"


def test_ordinary_flags_can_be_handed_to_kubectl():
    assert ignored_by_kubectl(Client.of(user={"token": "a"}, token="b", as_user="c", context="here").target) is None


def test_verification_can_be_turned_back_on():
    target = Client.of({"insecure-skip-tls-verify": True}, insecure_skip_tls_verify=False).target
    assert not target.insecure
    assert ignored_by_kubectl(target) == "--insecure-skip-tls-verify"


def test_plain_http_gets_impersonation_but_no_credential():
    authenticator = Client.of(HTTP, {"token": "s3cret", **PAIR}, as_user="a").authenticator
    assert (authenticator.headers(), authenticator.client_certificate()) == ([("Impersonate-User", "a")], None)


def test_in_a_pod_flags_still_count(pod):
    pod(host="::1", port=6443)
    client = Client(as_user="a")
    assert (client.target.server, client.target.namespace) == ("https://[::1]:6443", "pod-space")
    assert client.authenticator.headers() == [("Authorization", "Bearer pod-token"), ("Impersonate-User", "a")]
    assert ignored_by_kubectl(client.target) == "--as"
    assert Client(token="flag").authenticator.headers() == [("Authorization", "Bearer flag")]


def test_a_pods_token_goes_to_no_other_server(pod):
    pod()
    assert Client(server="https://api.test").authenticator.headers() == []
    assert Client.of().authenticator.headers() == []
    with pytest.raises(UsageError, match="its cluster 'gone' is not defined"):
        Client(kubeconfig=write_kubeconfig(context={"cluster": "gone"}))


def test_namespace_order(pod, monkeypatch):
    assert Client.of().target.namespace == "default"
    pod()
    assert Client.of().target.namespace == "pod-space"
    monkeypatch.setenv("POD_NAMESPACE", "variable")
    assert Client.of().target.namespace == "variable"
    config = write_kubeconfig(context={"namespace": "default"})
    assert Client(kubeconfig=config).target.namespace == "default"
    assert Client(kubeconfig=config, namespace="flag").target.namespace == "flag"


def test_no_repr_shows_a_secret():
    secret = "s3cret"
    cluster = {"server": f"https://me:{secret}@api.test", "proxy-url": f"http://me:{secret}@proxy.test"}
    plugin = Plugin().user(args=[secret], env=[{"name": "A", "value": secret}])
    shown = [Client.of(cluster, user).target for user in ({"token": secret}, PAIR)]
    shown += [Client.of(user=plugin).target, Client.of(token=secret, server=cluster["server"]).target]
    shown += [Client.of(username="me", password=secret).target]
    assert secret not in repr(shown)
    assert embedded(secret.encode()) not in repr(shown)


def test_every_flag_reaches_a_child_kubectl():
    special = {"as_groups": ("a", "b"), "as_user_extra": ("k=v",), "insecure_skip_tls_verify": False}
    special |= {"disable_compression": True, "request_timeout": 1.5}
    arguments = GlobalFlags(**{field.name: "-x" for field in fields(GlobalFlags)} | special).as_arguments()
    assert len({argument.partition("=")[0] for argument in arguments}) == len(fields(GlobalFlags))
    assert {"--as=-x", "--as-group=b", "--insecure-skip-tls-verify=false", "--request-timeout=1500ms"} < set(arguments)
    assert GlobalFlags().as_arguments() == []


def test_nothing_heavy_is_imported():
    code = "import sys, kubectl_secure.api.dialer; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"requests", "kubernetes", "cryptography", "urllib.request", "subprocess", "python_socks"} & set(loaded)
