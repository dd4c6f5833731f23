"""kubectl's global flags, as plain data."""

import math
from dataclasses import dataclass, field
from typing import NoReturn

from kubectl_secure.errors import UsageError
from kubectl_secure.terminal.durations import parse_duration
from kubectl_secure.terminal.flags import Flag, FlagTable


@dataclass(frozen=True)
class GlobalFlags:
    """None and the empty string both mean "not given", as they do to kubectl."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    cluster: str | None = None
    user: str | None = None
    server: str | None = field(default=None, repr=False)  # A URL can hold a password.
    token: str | None = field(default=None, repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    as_user: str | None = None
    as_uid: str | None = None
    certificate_authority: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    tls_server_name: str | None = None
    kuberc: str | None = None
    as_groups: tuple[str, ...] = ()
    as_user_extra: tuple[str, ...] = ()
    insecure_skip_tls_verify: bool | None = None
    disable_compression: bool = False
    request_timeout: float | None = None

    def as_arguments(self) -> list[str]:
        """The same flags for a child kubectl. They can hold secrets, so never print them."""
        single = {
            "kubeconfig": self.kubeconfig,
            "context": self.context,
            "namespace": self.namespace,
            "cluster": self.cluster,
            "user": self.user,
            "server": self.server,
            "token": self.token,
            "username": self.username,
            "password": self.password,
            "as": self.as_user,
            "as-uid": self.as_uid,
            "certificate-authority": self.certificate_authority,
            "client-certificate": self.client_certificate,
            "client-key": self.client_key,
            "tls-server-name": self.tls_server_name,
            "kuberc": self.kuberc,
        }
        arguments = [f"--{name}={value}" for name, value in single.items() if value]
        arguments += [f"--as-group={group}" for group in self.as_groups]
        arguments += [f"--as-user-extra={extra}" for extra in self.as_user_extra]
        if self.insecure_skip_tls_verify is not None:
            arguments.append(f"--insecure-skip-tls-verify={str(self.insecure_skip_tls_verify).lower()}")
        if self.disable_compression:
            arguments.append("--disable-compression=true")
        if self.request_timeout:
            arguments.append(f"--request-timeout={math.ceil(self.request_timeout * 1000)}ms")
        return arguments


def _unsupported(name: str, metavar: str = "") -> Flag:
    def refuse(text: str) -> NoReturn:
        raise UsageError(f"kubectl's {name} is not supported here")

    return Flag(name, metavar, parse=refuse)


# Each is honoured or refused, and none is ignored.
KUBECTL_FLAGS = FlagTable(
    GlobalFlags,
    {
        "kubeconfig": Flag("--kubeconfig", "FILE"),
        "context": Flag("--context", "NAME"),
        "namespace": Flag("--namespace", "NAME", short_name="-n"),
        "cluster": Flag("--cluster", "NAME"),
        "user": Flag("--user", "NAME"),
        "server": Flag("--server", "URL", short_name="-s"),
        "token": Flag("--token", "TOKEN"),
        "username": Flag("--username", "NAME"),
        "password": Flag("--password", "PASSWORD"),
        "as_user": Flag("--as", "NAME"),
        "as_uid": Flag("--as-uid", "UID"),
        "as_groups": Flag("--as-group", "NAME", repeatable=True),
        "as_user_extra": Flag("--as-user-extra", "KEY=VALUE", repeatable=True),
        "certificate_authority": Flag("--certificate-authority", "FILE"),
        "client_certificate": Flag("--client-certificate", "FILE"),
        "client_key": Flag("--client-key", "FILE"),
        "tls_server_name": Flag("--tls-server-name", "NAME"),
        "kuberc": Flag("--kuberc", "FILE"),
        "insecure_skip_tls_verify": Flag("--insecure-skip-tls-verify"),
        "disable_compression": Flag("--disable-compression"),
        "request_timeout": Flag("--request-timeout", "DURATION", parse=parse_duration),
    },
    others=(
        Flag("--cache-dir", "DIR"),  # Honoured by caching nothing of the cluster's.
        _unsupported("--profile", "NAME"),
        _unsupported("--profile-output", "FILE"),
        _unsupported("--vmodule", "PATTERN"),
        _unsupported("--log-flush-frequency", "DURATION"),
        _unsupported("--match-server-version"),
        _unsupported("--warnings-as-errors"),
    ),
)
