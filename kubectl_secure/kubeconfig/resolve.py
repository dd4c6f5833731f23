"""Decide once which server, user and namespace a command acts on (client-go, tools/clientcmd/client_config.go).

Where kubectl would drop a flag in silence, we honour it or refuse it: docs/connecting.md lists those cases.
"""

import os
import re
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, quote, unquote, urlsplit

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig import in_cluster, load
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.load import Entry, Kubeconfig, read_file
from kubectl_secure.kubeconfig.proxies import Proxy, choose_proxy
from kubectl_secure.kubeconfig.user import UserCredentials, identify, impersonation_headers, pem

_NEED_TLS = ("token", "username", "password", "client_certificate", "client_key", "certificate_authority")


@dataclass(frozen=True)
class Target:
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
    return context.name or None, _checked_namespace(flags.namespace or context.text("namespace")) or None


def resolve(flags: GlobalFlags) -> Target:
    config = load.load(flags.kubeconfig)
    context = _context(config, flags)
    cluster = _entry(config, "cluster", config.clusters, flags.cluster, context)
    user = _entry(config, "user", config.users, flags.user, context)
    in_pod = not (flags.server or cluster.name or cluster.text("server")) and in_cluster.possible()
    if in_pod:
        cluster = in_cluster.cluster()
    url = _server_url(flags.server or cluster.text("server") or _last_resort(config, context, cluster), cluster, flags)
    secure = url.scheme == "https"
    host, port = (url.hostname or "").encode("idna").decode(), url.port or (443 if secure else 80)
    path_prefix = quote(url.path, safe="/%:@!$&'()*+,;=", errors="surrogateescape").rstrip("/")
    server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path_prefix}"

    identity = identify(user, flags)
    if in_pod and (identity.anonymous or not (flags.context or _chooses_user(flags))):
        identity = UserCredentials(Entry("user"), token_file=in_cluster.token_file())
    if not secure:
        _refuse_credential_flags(flags, identity, server)
        identity = UserCredentials(user)
    elif identity.anonymous and user.name and user.file is None and url.username is None:
        raise context.fault(f"its user {user.name!r} is not defined", "List users: kubectl config get-users")
    if url.username is not None and not _chooses_user(flags):
        # Go's HTTP client turns these into a header before client-go can add its own.
        basic = unquote(url.username), unquote(url.password or "")
        identity = UserCredentials(user, basic=basic, key_pair=identity.key_pair)

    authority, insecure = _trust(cluster, flags) if secure else (b"", False)
    namespace = flags.namespace or context.text("namespace") or in_cluster.namespace() or "default"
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
        identity=identity,
        impersonation=impersonation_headers(user, flags),
    )


def _context(config: Kubeconfig, flags: GlobalFlags) -> Entry:
    name = flags.context or config.current_context
    if name and name not in config.contexts:
        where = config.origin if flags.context else config.current_context_file
        label = "context" if flags.context else "current-context"
        raise UsageError(f"{where}: {label} {name!r} is not defined", "List contexts: kubectl config get-contexts")
    return config.contexts.get(name, Entry("context"))


def _entry(config: Kubeconfig, kind: str, entries: dict[str, Entry], flag: str | None, context: Entry) -> Entry:
    """A context may name an entry that does not exist, since flags can stand in for it. A flag may not."""
    if flag and flag not in entries:
        raise UsageError(f"{config.origin}: {kind} {flag!r} is not defined", f"List them: kubectl config get-{kind}s")
    name = flag or context.text(kind)
    return entries.get(name, Entry(kind, name))


def _last_resort(config: Kubeconfig, context: Entry, cluster: Entry) -> str:
    """kubectl would try localhost:8080 here."""
    if master := os.environ.get("KUBERNETES_MASTER"):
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
    # kubectl settles the scheme before it reads any TLS setting, so a bare host:port is always plain http.
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        valid = url.scheme in ("http", "https") and url.port != 0 and bool((url.hostname or "").encode("idna"))
    except ValueError:
        valid = False
    if not valid or re.search(r"[\x00-\x20\x7f]", text) or ("://" not in text and url.path.strip("/")):
        problem = "server must be a URL such as https://host:6443, or a host:port pair"
        raise UsageError(f"--{problem}") if flags.server else cluster.fault(problem)
    return url


def _trust(cluster: Entry, flags: GlobalFlags) -> tuple[bytes, bool]:
    """Either flag replaces the entry's authority and its insecure-skip-tls-verify together."""
    if flags.insecure_skip_tls_verify or flags.certificate_authority:
        cluster = replace(cluster, name="", file=None, fields={})
    insecure = flags.insecure_skip_tls_verify
    if insecure is None:
        insecure = cluster.boolean("insecure-skip-tls-verify")
    authority = pem(cluster, "certificate-authority", flags.certificate_authority)
    if authority and insecure:
        raise cluster.fault("a certificate authority and insecure-skip-tls-verify cannot be used together")
    return read_file(authority.file, "certificate-authority", cluster) if authority.file else authority.data, insecure


def _tls_server_name(cluster: Entry, flags: GlobalFlags) -> str:
    """The entry's name was meant for the entry's server."""
    name = flags.tls_server_name or ("" if flags.server else cluster.text("tls-server-name"))
    try:
        return name.encode("idna").decode()
    except ValueError:
        raise cluster.fault(f"tls-server-name {name!r} is not a host name") from None


def _chooses_user(flags: GlobalFlags) -> bool:
    return bool(flags.user or flags.token or flags.username or flags.client_certificate)


def _refuse_credential_flags(flags: GlobalFlags, identity: UserCredentials, server: str) -> None:
    given = [name for name in (*_NEED_TLS, "tls_server_name") if getattr(flags, name)]
    if flags.user and not identity.anonymous:
        given.append("user")
    if given:
        raise UsageError(f"--{given[0].replace('_', '-')} needs an https server, and {server} is not one")


def _checked_namespace(name: str) -> str:
    """It becomes part of every URL."""
    if name and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise UsageError(f"namespace {name!r} is not valid: use up to 63 lower-case letters, digits and inner dashes")
    return name
