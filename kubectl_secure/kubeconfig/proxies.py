"""Which proxy leads to a server: `proxy-url`, or else Go's reading of the environment (x/net/http/httpproxy)."""

import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.load import Entry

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
    if url := cluster.text("proxy-url"):
        if (proxy := _parse(url, f"proxy-url in {cluster.file}")) is None:
            raise cluster.fault(f"proxy-url {_EXPECTED}")
        return proxy
    name, url = _variable("HTTPS_PROXY" if secure else "HTTP_PROXY")
    if not url or bypasses(host, port, _variable("NO_PROXY")[1]):
        return None
    if (proxy := _parse(url if "://" in url else f"http://{url}", f"${name}")) is None:
        raise UsageError(f"${name} {_EXPECTED}")
    return proxy


def bypasses(host: str, port: int, no_proxy: str) -> bool:
    """Whether the proxy variables leave this server alone. Names are never resolved to decide."""
    address = _address(host)
    if host == "localhost" or (address is not None and address.is_loopback):
        return True
    for rule in (rule.strip() for rule in no_proxy.lower().split(",")):
        if rule == "*":
            return True
        if "/" in rule:
            with suppress(ValueError):
                if address is not None and address in ipaddress.ip_network(rule, strict=False):
                    return True
            continue
        with_port = re.fullmatch(r"\[(.*)\]:(\d*)", rule) or re.fullmatch(r"([^:]*):(\d*)", rule)
        name, only_port = with_port.groups() if with_port else (rule, "")
        if not name or only_port not in ("", str(port)):
            continue
        if address is not None:
            if address == _address(name):
                return True
        elif _in_domain(host, name):
            return True
    return False


def _in_domain(host: str, domain: str) -> bool:
    """`example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only the subdomains."""
    if domain.startswith((".", "*.")):
        return host.endswith(domain.removeprefix("*"))
    return host == domain or host.endswith(f".{domain}")


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _variable(name: str) -> tuple[str, str]:
    """Upper case wins, the reverse of urllib and curl."""
    name = name if os.environ.get(name) else name.lower()
    return name, os.environ.get(name, "")


def _parse(text: str, setting: str) -> Proxy | None:
    try:
        url = urlsplit(text)
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        return None
    if not host or url.scheme not in _DEFAULT_PORTS:
        return None
    # python-socks encodes these as Latin-1, which gives back the bytes that the URL spelled.
    username, password = (unquote(part or "", "latin-1") for part in (url.username, url.password))
    return Proxy(url.scheme, host, port or _DEFAULT_PORTS[url.scheme], setting, username, password)
