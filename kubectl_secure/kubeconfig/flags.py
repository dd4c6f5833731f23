"""kubectl's global flags, as plain data."""

import math
from dataclasses import dataclass, field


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
