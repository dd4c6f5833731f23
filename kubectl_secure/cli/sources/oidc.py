"""`kubectl-secure credential oidc`. A flag that means what one of int128/kubelogin's means has its name and form."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import click

from kubectl_secure.cli.argv import TRAILING, F, switch
from kubectl_secure.cli.sources.command import SourceCommand
from kubectl_secure.cli.values import Parsed
from kubectl_secure.credentials.sources.oidc.settings import (
    MACHINE_GRANTS,
    PERSONAL_GRANTS,
    TOKEN_TYPE,
    Connection,
    Login,
    Secret,
    Settings,
)
from kubectl_secure.credentials.sources.oidc.source import OidcSource
from kubectl_secure.errors import UsageError

_GRANTS = (*PERSONAL_GRANTS, *MACHINE_GRANTS)
_PORTS = (8000, 18000)
_OURS_TO_SET = (
    *("client_id", "client_secret", "code_challenge", "code_challenge_method", "grant_type", "nonce"),
    *("redirect_uri", "response_mode", "response_type", "scope", "state", "subject_token"),
)
# What a kubelogin stanza may hold, beyond the flags in our help.
_OLD_VALUES = (
    *("oidc-pkce-method", "token-cache-dir", "username", "password"),
    *("oidc-redirect-url-hostname", "oidc-redirect-url-authcode-keyboard"),
    *("vmodule", "log_backtrace_at", "log_dir", "log_file", "log_file_max_size", "stderrthreshold"),
)
_OLD_SWITCHES = (
    *("oidc-use-pkce", "tls-renegotiation-once", "tls-renegotiation-freely"),
    *("add_dir_header", "alsologtostderr", "logtostderr", "one_output", "skip_headers", "skip_log_headers"),
)


def _pairs(text: str) -> list[tuple[str, str]]:
    """As pflag reads a map: a comma parts pairs only where there are several."""
    items = [item.partition("=") for item in (text.split(",") if text.count("=") > 1 else [text])]
    if not all(key and equals for key, equals, _ in items):
        raise ValueError("write KEY=VALUE")
    return [(key, value) for key, _, value in items]


def _headers(text: str) -> list[tuple[str, str]]:
    headers = [(name.title(), value.strip()) for name, value in _pairs(text)]
    if not all(re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch("[ -~]*", value) for name, value in headers):
        raise ValueError("a header's name and value must be printable ASCII")
    return headers


def _addresses(text: str) -> list[tuple[str, int]]:
    found = [re.fullmatch(r"(?:\[?([\w.:-]*?)\]?:)?([0-9]{1,5})", item, re.ASCII) for item in text.split(",")]
    if not all(match and int(match[2]) < 2**16 for match in found):
        raise ValueError(f"{text!r} is not HOST:PORT, as in 127.0.0.1:8000")
    return [(match[1] or "127.0.0.1", int(match[2])) for match in found if match]


def _issuer(text: str) -> str:
    if not re.fullmatch(r"https://[^/?#@\s]+(/[^?#\s]*)?", text):
        raise ValueError("it must be an https URL with no user, query or fragment")
    return text


def _web_url(text: str) -> str:
    if not re.fullmatch("https?://[!-~]+", text):
        raise ValueError("it must be an http or https URL, in ASCII")
    return text


def _redirect(text: str) -> str:
    _ = urlsplit(text).port  # It raises for a host or port that is malformed.
    return text


_FILE = Parsed("FILE", os.path.expanduser)
_ADDRESSES = Parsed("HOST:PORT", _addresses)


def _old_flags(function: F) -> F:
    for name in _OLD_VALUES:
        function = click.option(f"--{name}", default="", hidden=True)(function)
    for name in _OLD_SWITCHES:
        function = switch(f"--{name}", help="", hidden=True)(function)
    return click.option("--listen-port", type=_ADDRESSES, multiple=True, hidden=True)(function)


@click.command(cls=SourceCommand, options_metavar="--oidc-issuer-url URL --oidc-client-id ID [FLAGS]")
@click.option("--oidc-issuer-url", type=Parsed("URL", _issuer), required=True, help="As the API server has it.")
@click.option("--oidc-client-id", metavar="ID", required=True, help="The client that is registered with the provider.")
@click.option("--oidc-client-secret", metavar="SECRET", help="The client's secret. Other users can see arguments.")
@click.option("--oidc-client-secret-file", type=_FILE, help="Read the secret from this file.")
@click.option("--oidc-client-secret-env", metavar="NAME", help="Read the secret from this variable.")
@click.option("--oidc-extra-scope", multiple=True, metavar="SCOPE", help="As in email,offline_access. Repeatable.")
@switch("--oidc-use-access-token", help="Give the cluster the access token, and not the ID token.")
@click.option(
    "--oidc-auth-request-extra-params",
    type=Parsed("KEY=VALUE", _pairs),
    multiple=True,
    help="Add to the login request, as in login_hint=ada. Repeatable.",
)
@click.option("--grant-type", default="auto", metavar="GRANT", help=f"One of {', '.join(_GRANTS)}.")
@click.option("--subject-token-file", type=_FILE, help="For token-exchange: read the token to trade from this file.")
@click.option("--subject-token-env", metavar="NAME", help="For token-exchange: read it from this variable.")
@click.option("--subject-token-type", default="jwt", metavar="TYPE", help="jwt, id_token, access_token or a URI (jwt).")
@click.option("--audience", default="", metavar="NAME", help="For the two CI grants: whom the new token is for.")
@click.option("--listen-address", type=_ADDRESSES, multiple=True, help="Tried in turn (127.0.0.1:8000, then 18000).")
@click.option("--oidc-redirect-url", type=Parsed("URL", _redirect), help="As registered (http://localhost:PORT).")
@click.option("--local-server-cert", type=_FILE, help="Receive the browser over TLS, with this certificate.")
@click.option("--local-server-key", type=_FILE, help="Its key.")
@click.option("--open-url-after-authentication", type=Parsed("URL", _web_url), help="End on this page, and not ours.")
@switch("--skip-open-browser", help="Only show the address to open.")
@click.option("--browser-command", metavar="PROGRAM", help="Open the address with this. kuberc's allowlist applies.")
@click.option(
    "--authentication-timeout-sec",
    type=click.IntRange(1, 86400),
    default=180,
    metavar="SECONDS",
    help="How long a login may take (180).",
)
@click.option("--certificate-authority", type=_FILE, multiple=True, help="The provider's CA. Repeatable.")
@click.option("--certificate-authority-data", multiple=True, metavar="BASE64", help="The same, inline. Repeatable.")
@switch("--insecure-skip-tls-verify", help="Do not check the provider's certificate.")
@click.option("--proxy-url", metavar="URL", help="An HTTP or SOCKS5 proxy for the provider (HTTPS_PROXY).")
@click.option(
    "--oidc-request-header",
    type=Parsed("KEY=VALUE", _headers),
    multiple=True,
    help="Add to each request to the provider. Repeatable.",
)
@_old_flags
@click.pass_context
def command(click_context: click.Context, /, **params: Any) -> OidcSource:
    """Log in to an OpenID Connect provider. Clusters that share the issuer and client share the login.

    \b
    Examples:
      # In a browser, or with a device code over SSH
      kubectl-secure credential oidc --oidc-issuer-url https://id.example.com \\
        --oidc-client-id kubernetes --oidc-extra-scope email,offline_access
      # In CI, with the job's own token
      kubectl-secure credential oidc --oidc-issuer-url https://id.example.com \\
        --oidc-client-id ci --grant-type token-exchange \\
        --subject-token-env JOB_TOKEN
    """
    if click_context.meta[TRAILING]:
        raise UsageError("credential oidc takes nothing after --")
    token_type = params["subject_token_type"]
    settings = Settings(
        issuer=params["oidc_issuer_url"],
        client_id=params["oidc_client_id"],
        client_secret=_secret("--oidc-client-secret", params),
        grant=_grant(params),
        scopes=tuple(dict.fromkeys(" ".join(params["oidc_extra_scope"]).replace(",", " ").split())),
        use_access_token=bool(params["oidc_use_access_token"]),
        extra_params=dict(_joined(params["oidc_auth_request_extra_params"])),
        subject_token=_secret("--subject-token", params),
        subject_token_type=token_type if ":" in token_type else TOKEN_TYPE + token_type,
        audience=params["audience"],
        compartment=params["token_cache_dir"],
        connection=Connection(
            params["certificate_authority"],
            params["certificate_authority_data"],
            bool(params["insecure_skip_tls_verify"]),
            params["proxy_url"],
            dict(_joined(params["oidc_request_header"])),
        ),
        login=_login(params),
    )
    _check(settings)
    return OidcSource(settings)


def _joined(lists: tuple[list[Any], ...]) -> list[Any]:
    return [item for items in lists for item in items]


def _secret(flag: str, params: dict[str, Any]) -> Secret:
    name = flag[2:].replace("-", "_")
    ways = [params.get(name + suffix) or "" for suffix in ("", "_file", "_env")]
    if sum(map(bool, ways)) > 1:
        raise UsageError(f"{flag} is given in more than one way")
    return Secret(flag, *ways)


def _grant(params: dict[str, Any]) -> str:
    grant: str = params["grant_type"]
    if grant == "password" or params["password"] or (params["username"] and grant == "auto"):
        raise UsageError(
            "the password grant is not supported: it hands us the password, and gets round a second factor",
            "remove --username and --password, and log in with a browser; in CI use --grant-type=client-credentials",
        )
    if params["oidc_pkce_method"] not in ("", "auto", "S256"):
        raise UsageError(
            "PKCE is always used, with S256", "remove --oidc-pkce-method; a provider without it ignores it"
        )
    if grant not in _GRANTS:
        raise UsageError(f"--grant-type must be one of {', '.join(_GRANTS)}")
    return grant


def _login(params: dict[str, Any]) -> Login:
    redirect = params["oidc_redirect_url"] or ""
    if params["grant_type"] == "authcode-keyboard":
        redirect = redirect or params["oidc_redirect_url_authcode_keyboard"]
    addresses = _joined(params["listen_address"] + params["listen_port"])
    target = urlsplit(params["oidc_redirect_url"] or "")
    if not addresses and target.port and target.hostname in ("localhost", "127.0.0.1", "::1"):
        addresses = [("::1" if target.hostname == "::1" else "127.0.0.1", target.port)]
    if bool(params["local_server_cert"]) != bool(params["local_server_key"]):
        raise UsageError("give both --local-server-cert and --local-server-key")
    return Login(
        addresses=tuple(addresses or (("127.0.0.1", port) for port in _PORTS)),
        redirect_url=redirect,
        redirect_host=params["oidc_redirect_url_hostname"] or "localhost",
        certificate=params["local_server_cert"] or "",
        key=params["local_server_key"] or "",
        afterwards=params["open_url_after_authentication"] or "",
        open_browser=not params["skip_open_browser"],
        browser_command=params["browser_command"] or "",
        timeout=params["authentication_timeout_sec"],
    )


def _check(settings: Settings) -> None:
    if not settings.client_id:
        raise UsageError("--oidc-client-id is empty")
    if taken := [name for name in settings.extra_params if name in _OURS_TO_SET]:
        raise UsageError(f"--oidc-auth-request-extra-params cannot set {taken[0]}")
    if settings.grant == "client-credentials" and not settings.client_secret:
        raise UsageError("--grant-type=client-credentials needs --oidc-client-secret-file or --oidc-client-secret-env")
    if (settings.grant == "token-exchange") != bool(settings.subject_token):
        raise UsageError("--grant-type=token-exchange goes with --subject-token-file or --subject-token-env")
    if settings.audience and settings.grant not in MACHINE_GRANTS:
        raise UsageError(
            f"--audience is for {' and '.join(MACHINE_GRANTS)}",
            "for a login, use --oidc-auth-request-extra-params=audience=NAME",
        )
