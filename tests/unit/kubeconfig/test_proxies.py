import pytest

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.proxies import bypasses
from tests.harness.connection.client import Client


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("localhost", "", True),
        ("127.9.9.9", "", True),
        ("::1", "", True),
        ("api.test", "", False),
        ("api.test", "other, *", True),
        ("api.test", " API.test ,", True),
        ("a.api.test", "api.test", True),
        ("myapi.test", "api.test", False),
        ("api.test", ".api.test", False),
        ("a.api.test", ".api.test", True),
        ("api.test", "*.api.test", False),
        ("a.api.test", "*.api.test", True),
        ("api.test", "api.test:6443", True),
        ("api.test", "api.test:443", False),
        ("api.test", ":6443", False),
        ("192.0.2.7", "bad/cidr,192.0.2.1/24", True),
        ("192.0.2.7", "192.0.2.128/25", False),
        ("192.0.2.7", "192.0.2.7:6443", True),
        ("192.0.2.7", "2.7", False),
        ("192.0.2.7", "2001:db8::/32", False),
        ("2001:db8::1", "2001:db8::/32", True),
        ("2001:db8::1", "2001:db8:0::1", True),
        ("2001:db8::1", "[2001:db8::1]:6443", True),
        ("2001:db8::1", "[2001:db8::1]:443", False),
    ],
)
def test_no_proxy(host, no_proxy, direct):
    assert bypasses(host, 6443, no_proxy) is direct


@pytest.mark.parametrize(
    ("cluster", "variables", "expected"),
    [
        ({}, {"HTTPS_PROXY": "p:3128", "https_proxy": "q:1"}, "http://p:3128"),
        ({}, {"HTTPS_PROXY": "", "https_proxy": "socks5://me:s3cret@p"}, "socks5://p:1080"),
        ({}, {"HTTP_PROXY": "p", "ALL_PROXY": "p"}, "None"),
        ({}, {"HTTPS_PROXY": "p", "no_proxy": "test"}, "None"),
        ({"server": "http://api.test"}, {"HTTP_PROXY": "p", "HTTPS_PROXY": "q"}, "http://p:80"),
        ({"server": "https://127.0.0.1"}, {"HTTPS_PROXY": "p"}, "None"),
        ({"server": "https://127.0.0.1", "proxy-url": "https://p"}, {"NO_PROXY": "*"}, "https://p:443"),
    ],
)
def test_choice(monkeypatch, cluster, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert str(Client.of({"server": "https://api.test", **cluster}).target.proxy) == expected


def test_a_bad_variable_is_refused_without_being_quoted(monkeypatch):
    monkeypatch.setenv("https_proxy", "ftp://me:s3cret@p")
    with pytest.raises(UsageError, match=r"^\$https_proxy must be an http://, https:// or socks5:// URL$"):
        Client(server="https://api.test")
