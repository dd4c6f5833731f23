"""Decide once which server, user and namespace a command acts on (client-go, tools/clientcmd/client_config.go).

Where kubectl would drop a flag in silence, we honour it or refuse it: docs/connecting.md lists those cases.
"""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.load import Entry, Kubeconfig, read_file
from kubectl_secure.kubeconfig.proxies import Proxy, choose_proxy
from kubectl_secure.kubeconfig.user import UserCredentials, impersonation_headers, pem_setting, user_credentials

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Target:
    """All that is needed to connect to the API server as one user."""

    flags: GlobalFlags
    context: str | None
    user_name: str
    namespace: str
    server: str
    host: str
    port: int
    secure: bool
    path_prefix: str
    disable_compression: bool
    in_pod: bool  # The server is the one that this pod runs under.
    cluster: Entry
    authority: bytes = field(repr=False)  # PEM; empty for the system's roots.
    insecure: bool
    tls_server_name: str
    proxy: Proxy | None
    identity: UserCredentials
    impersonation: tuple[tuple[str, str], ...]


def locate(flags: GlobalFlags) -> tuple[str | None, str | None]:
    """The context and namespace, as far as a flag or a kubeconfig gives them. Needs no kubeconfig."""
    config = load.load(flags.kubeconfig)
    context = _context(config, flags) if config.files else Entry("context", flags.context or "")
    namespace = _checked_namespace(flags.namespace or context.text("namespace"))
    return context.name or None, namespace or None


def resolve(flags: GlobalFlags) -> Target:
    config = load.load(flags.kubeconfig)
    context = _context(config, flags)
    cluster = _entry(config, "cluster", config.clusters, flags.cluster, context)
    user = _entry(config, "user", config.users, flags.user, context)
    in_pod = not (flags.server or cluster.name or cluster.text("server")) and _runs_in_pod()
    if in_pod:
        cluster = _cluster_of_pod()

    server_text = flags.server or cluster.text("server") or _fallback_server(config, context, cluster)
    url = _server_url(server_text, cluster, flags)
    secure = url.scheme == "https"
    host = (url.hostname or "").encode("idna").decode()
    port = url.port or (443 if secure else 80)
    path_prefix = quote(url.path, safe="/%:@!$&'()*+,;=", errors="surrogateescape").rstrip("/")
    without_password = url.netloc.rpartition("@")[2]
    server = f"{url.scheme}://{without_password}{path_prefix}"

    credentials = user_credentials(user, flags)
    if in_pod and (credentials.anonymous or not (flags.context or _chooses_user(flags))):
        credentials = UserCredentials(Entry("user"), token_file=str(SERVICE_ACCOUNT / "token"))
    if not secure:
        _refuse_flags_that_need_tls(flags, credentials, server)
        credentials = UserCredentials(user)
    elif credentials.anonymous and user.name and user.file is None and url.username is None:
        raise context.fault(f"its user {user.name!r} is not defined", "List users: kubectl config get-users")
    if url.username is not None and not _chooses_user(flags):
        # Go's HTTP client turns these into a header before client-go can add its own.
        basic = unquote(url.username), unquote(url.password or "")
        credentials = UserCredentials(user, basic=basic, key_pair=credentials.key_pair)

    authority, insecure = _server_verification(cluster, flags) if secure else (b"", False)
    namespace = flags.namespace or context.text("namespace") or _namespace_of_pod() or "default"
    return Target(
        flags=flags,
        context=context.name or None,
        user_name=user.name,
        namespace=_checked_namespace(namespace),
        server=server,
        host=host,
        port=port,
        secure=secure,
        path_prefix=path_prefix,
        disable_compression=flags.disable_compression or cluster.boolean("disable-compression"),
        in_pod=in_pod,
        cluster=cluster,
        authority=authority,
        insecure=insecure,
        tls_server_name=_tls_server_name(cluster, flags),
        proxy=choose_proxy(cluster, secure, host, port),
        identity=credentials,
        impersonation=impersonation_headers(user, flags),
    )


def _context(config: Kubeconfig, flags: GlobalFlags) -> Entry:
    name = flags.context or config.current_context
    if name and name not in config.contexts:
        hint = "List contexts: kubectl config get-contexts"
        if flags.context:
            raise UsageError(f"{config.origin}: context {name!r} is not defined", hint)
        raise UsageError(f"{config.current_context_file}: current-context {name!r} is not defined", hint)
    return config.contexts.get(name, Entry("context"))


def _entry(config: Kubeconfig, kind: str, entries: dict[str, Entry], flag: str | None, context: Entry) -> Entry:
    """A context may name an entry that does not exist, since flags can supply its fields. A flag may not."""
    if flag and flag not in entries:
        raise UsageError(f"{config.origin}: {kind} {flag!r} is not defined", f"List them: kubectl config get-{kind}s")
    name = flag or context.text(kind)
    return entries.get(name, Entry(kind, name))


def _fallback_server(config: Kubeconfig, context: Entry, cluster: Entry) -> str:
    """$KUBERNETES_MASTER, or an error that says what is missing. kubectl would try localhost:8080 here."""
    master = os.environ.get("KUBERNETES_MASTER")
    if master:
        return master
    if cluster.file:
        raise cluster.fault("no server is set")
    if cluster.name:
        raise context.fault(f"its cluster {cluster.name!r} is not defined", "List them: kubectl config get-clusters")
    if context.name:
        raise context.fault("no cluster is set")
    if config.files:
        raise UsageError(
            f"{config.origin}: no current-context is set", "Pass --context NAME, or: kubectl config use-context NAME"
        )
    raise UsageError(f"no kubeconfig found at {config.origin}", "Pass --kubeconfig FILE, or set KUBECONFIG.")


def _server_url(text: str, cluster: Entry, flags: GlobalFlags) -> SplitResult:
    url = _parse_server(text)
    if url is None:
        problem = "server must be a URL such as https://host:6443, or a host:port pair"
        raise UsageError(f"--{problem}") if flags.server else cluster.fault(problem)
    return url


def _parse_server(text: str) -> SplitResult | None:
    if re.search(r"[\x00-\x20\x7f]", text):
        return None
    has_scheme = "://" in text
    try:
        # kubectl settles the scheme before it reads any TLS setting, so a bare host:port is always plain http.
        url = urlsplit(text if has_scheme else f"http://{text}")
        port = url.port
        host = (url.hostname or "").encode("idna")
    except ValueError:
        return None
    if url.scheme not in ("http", "https") or port == 0 or not host:
        return None
    if not has_scheme and url.path.strip("/"):
        return None
    return url


def _server_verification(cluster: Entry, flags: GlobalFlags) -> tuple[bytes, bool]:
    """The CA certificates, and whether to skip verification. Either flag replaces both of the entry's settings."""
    if flags.insecure_skip_tls_verify or flags.certificate_authority:
        cluster = replace(cluster, name="", file=None, fields={})
    insecure = flags.insecure_skip_tls_verify
    if insecure is None:
        insecure = cluster.boolean("insecure-skip-tls-verify")
    authority = pem_setting(cluster, "certificate-authority", flags.certificate_authority)
    if authority and insecure:
        raise cluster.fault("a certificate authority and insecure-skip-tls-verify cannot be used together")
    if authority.file:
        return read_file(authority.file, "certificate-authority", cluster), insecure
    return authority.data, insecure


def _tls_server_name(cluster: Entry, flags: GlobalFlags) -> str:
    """The entry's tls-server-name is for the entry's server, so --server drops it."""
    name = flags.tls_server_name or ""
    if not name and not flags.server:
        name = cluster.text("tls-server-name")
    try:
        return name.encode("idna").decode()
    except ValueError:
        raise cluster.fault(f"tls-server-name {name!r} is not a host name") from None


def _chooses_user(flags: GlobalFlags) -> bool:
    return bool(flags.user or flags.token or flags.username or flags.client_certificate)


def _refuse_flags_that_need_tls(flags: GlobalFlags, credentials: UserCredentials, server: str) -> None:
    values = {
        "--token": flags.token,
        "--username": flags.username,
        "--password": flags.password,
        "--client-certificate": flags.client_certificate,
        "--client-key": flags.client_key,
        "--certificate-authority": flags.certificate_authority,
        "--tls-server-name": flags.tls_server_name,
        "--user": None if credentials.anonymous else flags.user,
    }
    for flag, value in values.items():
        if value:
            raise UsageError(f"{flag} needs an https server, and {server} is not one")


def _checked_namespace(name: str) -> str:
    """A namespace becomes part of every URL, so it is checked before any request."""
    if name and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise UsageError(f"namespace {name!r} is not valid: use up to 63 lower-case letters, digits and inner dashes")
    return name


def _runs_in_pod() -> bool:
    """As client-go's rest.InClusterConfig decides it."""
    has_address = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(has_address) and os.path.isfile(SERVICE_ACCOUNT / "token")


def _cluster_of_pod() -> Entry:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ["KUBERNETES_SERVICE_PORT"]
    fields = {"server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"}
    authority = SERVICE_ACCOUNT / "ca.crt"
    if os.path.exists(authority):
        fields["certificate-authority"] = str(authority)
    return Entry("cluster", "in-cluster", fields=fields)


def _namespace_of_pod() -> str:
    """Empty outside a pod."""
    if not _runs_in_pod():
        return ""
    try:
        return os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text("utf-8", "replace").strip()
    except OSError:
        return ""
