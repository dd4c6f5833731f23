"""Which proxy leads to a server: `proxy-url`, or else Go's reading of the environment (x/net/http/httpproxy)."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.load import Entry
from kubectl_secure.objects import shapes

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_EXPECTED = "must be an http://, https:// or socks5:// URL"


@dataclass(frozen=True)
class Proxy:
    scheme: str
    host: str
    port: int
    setting: str  # Where it came from, for a hint.
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def choose_proxy(cluster: Entry, secure: bool, host: str, port: int) -> Proxy | None:
    url = cluster.text("proxy-url")
    if url:
        proxy = _parse(url, f"proxy-url in {cluster.file}")
        if proxy is None:
            raise cluster.fault(f"proxy-url {_EXPECTED}")
        return proxy
    variable = _variable_in_effect("HTTPS_PROXY" if secure else "HTTP_PROXY")
    url = os.environ.get(variable, "")
    no_proxy = os.environ.get(_variable_in_effect("NO_PROXY"), "")
    if not url or bypasses(host, port, no_proxy):
        return None
    proxy = _parse(url if "://" in url else f"http://{url}", f"${variable}")
    if proxy is None:
        raise UsageError(f"${variable} {_EXPECTED}")
    return proxy


def bypasses(host: str, port: int, no_proxy: str) -> bool:
    """Whether this server is reached directly in spite of the proxy variables. Names are never resolved to decide."""
    address = shapes.address(host)
    if host == "localhost" or (address is not None and address.is_loopback):
        return True
    return any(_matches(rule.strip(), host, address, port) for rule in no_proxy.lower().split(","))


def _matches(rule: str, host: str, address: shapes.Address | None, port: int) -> bool:
    """One item of NO_PROXY: `*`, a CIDR, or an address or domain with an optional port."""
    if rule == "*":
        return True
    if "/" in rule:
        try:
            return address is not None and address in ipaddress.ip_network(rule, strict=False)
        except ValueError:
            return False
    with_port = re.fullmatch(r"\[(.*)\]:(\d*)", rule) or re.fullmatch(r"([^:]*):(\d*)", rule)
    name, only_port = with_port.groups() if with_port else (rule, "")
    if not name or only_port not in ("", str(port)):
        return False
    if address is not None:
        return address == shapes.address(name)
    return _in_domain(host, name)


def _in_domain(host: str, domain: str) -> bool:
    """`example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only the subdomains."""
    if domain.startswith((".", "*.")):
        return host.endswith(domain.removeprefix("*"))
    return host == domain or host.endswith(f".{domain}")


def _variable_in_effect(name: str) -> str:
    """Upper case wins, the reverse of urllib and curl."""
    return name if os.environ.get(name) else name.lower()


def _parse(text: str, setting: str) -> Proxy | None:
    try:
        url = urlsplit(text)
        host = (url.hostname or "").encode("idna").decode()
        port = url.port
    except ValueError:
        return None
    if not host or url.scheme not in _DEFAULT_PORTS:
        return None
    # python-socks encodes these as Latin-1, which gives back the bytes that the URL spelled.
    username = unquote(url.username or "", "latin-1")
    password = unquote(url.password or "", "latin-1")
    return Proxy(url.scheme, host, port or _DEFAULT_PORTS[url.scheme], setting, username, password)
