"""The settings of the `oidc` source. A flag that means what one of int128/kubelogin's means has its name and form."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NoReturn
from urllib.parse import urlsplit

from kubectl_secure.credentials.sources.flags import TRAILING_WORDS, parse_integer
from kubectl_secure.errors import UsageError
from kubectl_secure.terminal.flags import Flag, FlagTable

Grant = Literal["auto", "authcode", "authcode-keyboard", "device-code", "client-credentials", "token-exchange"]
PERSONAL_GRANTS: tuple[Grant, ...] = ("auto", "authcode", "authcode-keyboard", "device-code")
MACHINE_GRANTS: tuple[Grant, ...] = ("client-credentials", "token-exchange")
_GRANTS = (*PERSONAL_GRANTS, *MACHINE_GRANTS)
# OpenID Connect's own. They make a token valid nowhere else, and Keycloak and Entra add them unasked.
STANDARD_SCOPES = {"openid", "profile", "email", "address", "phone", "offline_access"}
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"

Address = tuple[str, int]
Pairs = tuple[tuple[str, str], ...]

# kubelogin's, which providers have registered.
_DEFAULT_ADDRESSES = (("127.0.0.1", 8000), ("127.0.0.1", 18000))
_LARGEST_SECRET = 2**18
_LONGEST_LOGIN = 86400
# fmt: off
_RESERVED_PARAMS = (
    "client_id", "client_secret", "code_challenge", "code_challenge_method", "grant_type", "nonce",
    "redirect_uri", "response_mode", "response_type", "scope", "state", "subject_token",
)
# fmt: on


@dataclass(frozen=True)
class Secret:
    """Given in a flag, in a file or in a variable. It is read once, since the file may be a pipe."""

    flag: str
    text: str = field(default="", repr=False)
    file: str = ""
    variable: str = ""

    def __bool__(self) -> bool:
        return bool(self.text or self.file or self.variable)

    def require_one_way(self) -> None:
        ways = [way for way in (self.text, self.file, self.variable) if way]
        if len(ways) > 1:
            raise UsageError(f"{self.flag} is given in more than one way")

    @cached_property
    def value(self) -> str:
        if not (self.file or self.variable):
            return self.text
        # No message repeats the path or the name, since a mistake can put the secret itself there.
        place = f"the file of {self.flag}-file" if self.file else f"the variable of {self.flag}-env"
        try:
            value = self._read().decode().strip()
        except OSError as error:
            raise UsageError(f"cannot read {place}: {error.strerror}") from error
        except UnicodeError:
            raise UsageError(f"{place} does not hold text") from None
        if not value:
            raise UsageError(f"{place} is empty" if self.file else f"{place} is empty or unset")
        return value

    def _read(self) -> bytes:
        if not self.file:
            return os.fsencode(os.environ.get(self.variable, ""))
        with open(self.file, "rb") as file:
            return file.read(_LARGEST_SECRET)


@dataclass(frozen=True)
class ConnectionSettings:
    """How the provider is reached."""

    ca_files: tuple[str, ...] = ()
    ca_data: tuple[str, ...] = ()
    insecure: bool = False
    proxy_url: str | None = field(default=None, repr=False)
    header_pairs: Pairs = field(default=(), repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return dict(self.header_pairs)


@dataclass(frozen=True)
class LoginSettings:
    """How a person logs in with a browser."""

    listen_addresses: tuple[Address, ...] = ()
    redirect_url: str = ""
    certificate: str = ""
    key: str = ""
    final_url: str = ""
    skip_open_browser: bool = False
    browser_command: str = ""
    timeout: int = 180
    # From flags that older releases of kubelogin had.
    listen_ports: tuple[Address, ...] = ()
    redirect_host: str = ""
    keyboard_redirect_url: str = ""

    def __post_init__(self) -> None:
        if bool(self.certificate) != bool(self.key):
            raise UsageError("give both --local-server-cert and --local-server-key")

    @property
    def open_browser(self) -> bool:
        return not self.skip_open_browser

    @property
    def addresses(self) -> tuple[Address, ...]:
        """Where to listen for the browser, in the order to try."""
        if self.listen_addresses or self.listen_ports:
            return self.listen_addresses + self.listen_ports
        redirect = urlsplit(self.redirect_url)
        if redirect.port and redirect.hostname in ("localhost", "127.0.0.1"):
            return (("127.0.0.1", redirect.port),)
        if redirect.port and redirect.hostname == "::1":
            return (("::1", redirect.port),)
        return _DEFAULT_ADDRESSES


@dataclass(frozen=True)
class OidcSettings:
    issuer: str
    client_id: str
    client_secret_text: str = field(default="", repr=False)
    client_secret_file: str = ""
    client_secret_variable: str = ""
    extra_scopes: tuple[str, ...] = ()
    use_access_token: bool = False
    extra_param_pairs: Pairs = field(default=(), repr=False)
    grant: Grant = "auto"
    subject_token_file: str = ""
    subject_token_variable: str = ""
    subject_token_type: str = TOKEN_TYPE + "jwt"
    audience: str = ""
    login: LoginSettings = field(default_factory=LoginSettings)
    connection: ConnectionSettings = field(default_factory=ConnectionSettings)
    # kubelogin's users keep two accounts apart with this. It is a part of the identity, and nothing is written there.
    token_cache_dir: str = ""
    # kubelogin's, for the password grant.
    username: str = ""

    def __post_init__(self) -> None:
        self.client_secret.require_one_way()
        if self.username and self.grant == "auto":
            _refuse_password_grant()
        self.subject_token.require_one_way()
        if not self.client_id:
            raise UsageError("--oidc-client-id is empty")
        for name in self.extra_params:
            if name in _RESERVED_PARAMS:
                raise UsageError(f"--oidc-auth-request-extra-params cannot set {name}")
        if self.grant == "client-credentials" and not self.client_secret:
            raise UsageError(
                "--grant-type=client-credentials needs --oidc-client-secret-file or --oidc-client-secret-env"
            )
        if (self.grant == "token-exchange") != bool(self.subject_token):
            raise UsageError("--grant-type=token-exchange goes with --subject-token-file or --subject-token-env")
        if self.audience and self.grant not in MACHINE_GRANTS:
            raise UsageError(
                f"--audience is for {' and '.join(MACHINE_GRANTS)}",
                "for a login, use --oidc-auth-request-extra-params=audience=NAME",
            )

    @cached_property
    def client_secret(self) -> Secret:
        return Secret(
            "--oidc-client-secret", self.client_secret_text, self.client_secret_file, self.client_secret_variable
        )

    @cached_property
    def subject_token(self) -> Secret:
        return Secret("--subject-token", file=self.subject_token_file, variable=self.subject_token_variable)

    @property
    def extra_params(self) -> dict[str, str]:
        return dict(self.extra_param_pairs)

    @property
    def scopes(self) -> tuple[str, ...]:
        """The extra scopes, each once."""
        return tuple(dict.fromkeys(self.extra_scopes))

    @property
    def login_scopes(self) -> list[str]:
        return list(dict.fromkeys(["openid", *self.extra_scopes]))

    def redirect_url(self, port: int) -> str:
        """Exactly as kubelogin forms it, since that is what providers have registered."""
        login = self.login
        if login.redirect_url:
            return login.redirect_url
        if self.grant == "authcode-keyboard" and login.keyboard_redirect_url:
            return login.keyboard_redirect_url
        scheme = "https" if login.certificate else "http"
        return f"{scheme}://{login.redirect_host or 'localhost'}:{port}"


def _parse_issuer(text: str) -> str:
    if not re.fullmatch(r"https://[^/?#@\s]+(/[^?#\s]*)?", text):
        raise ValueError("it must be an https URL with no user, query or fragment")
    return text


def _parse_scopes(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parse_grant(text: str) -> str:
    if text == "password":
        _refuse_password_grant()
    if text not in _GRANTS:
        raise UsageError(f"--grant-type must be one of {', '.join(_GRANTS)}")
    return text


def _parse_token_type(text: str) -> str:
    return text if ":" in text else TOKEN_TYPE + text


def _parse_pairs(text: str) -> list[tuple[str, str]]:
    """As pflag reads a map: a comma separates pairs only where there are several."""
    items = text.split(",") if text.count("=") > 1 else [text]
    pairs = []
    for item in items:
        key, equals, value = item.partition("=")
        if not key or not equals:
            raise ValueError("write KEY=VALUE")
        pairs.append((key, value))
    return pairs


def _parse_headers(text: str) -> list[tuple[str, str]]:
    headers = [(name.title(), value.strip()) for name, value in _parse_pairs(text)]
    for name, value in headers:
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch("[ -~]*", value):
            raise ValueError("a header's name and value must be printable ASCII")
    return headers


def _parse_addresses(text: str) -> list[Address]:
    addresses = []
    for item in text.split(","):
        match = re.fullmatch(r"(?:\[?([\w.:-]*?)\]?:)?([0-9]{1,5})", item, re.ASCII)
        if not match or int(match[2]) >= 2**16:
            raise ValueError(f"{text!r} is not HOST:PORT, as in 127.0.0.1:8000")
        addresses.append((match[1] or "127.0.0.1", int(match[2])))
    return addresses


def _parse_web_url(text: str) -> str:
    if not re.fullmatch("https?://[!-~]+", text):
        raise ValueError("it must be an http or https URL, in ASCII")
    return text


def _parse_redirect_url(text: str) -> str:
    _ = urlsplit(text).port  # It raises ValueError for a host or port that is malformed.
    return text


def _parse_timeout(text: str) -> int:
    seconds = parse_integer(text)
    if not 1 <= seconds <= _LONGEST_LOGIN:
        raise ValueError(f"{seconds} is not from 1 to {_LONGEST_LOGIN}")
    return seconds


def _refuse_password_grant() -> NoReturn:
    raise UsageError(
        "the password grant is not supported: it hands us the password, and gets round a second factor",
        "remove --username and --password, and log in with a browser; in CI use --grant-type=client-credentials",
    )


def _check_password(text: str) -> None:
    if text:
        _refuse_password_grant()


def _check_pkce_method(text: str) -> None:
    if text not in ("", "auto", "S256"):
        raise UsageError(
            "PKCE is always used, with S256", "remove --oidc-pkce-method; a provider without it ignores it"
        )


def _refuse_trailing_word(text: str) -> NoReturn:
    raise UsageError("credential oidc takes nothing after --")


def _file_flag(name: str, help: str, *, repeatable: bool = False) -> Flag:
    return Flag(name, "FILE", help, os.path.expanduser, repeatable=repeatable)


_LOGIN_FLAGS = FlagTable(
    LoginSettings,
    {
        "listen_addresses": Flag(
            "--listen-address",
            "HOST:PORT",
            "Tried in turn (127.0.0.1:8000, then 18000).",
            _parse_addresses,
            repeatable=True,
        ),
        "redirect_url": Flag(
            "--oidc-redirect-url", "URL", "As registered (http://localhost:PORT).", _parse_redirect_url
        ),
        "certificate": _file_flag("--local-server-cert", "Receive the browser over TLS, with this certificate."),
        "key": _file_flag("--local-server-key", "Its key."),
        "final_url": Flag("--open-url-after-authentication", "URL", "End on this page, and not ours.", _parse_web_url),
        "skip_open_browser": Flag("--skip-open-browser", help="Only show the address to open."),
        "browser_command": Flag(
            "--browser-command", "PROGRAM", "Open the address with this. kuberc's allowlist applies."
        ),
        "timeout": Flag(
            "--authentication-timeout-sec",
            "SECONDS",
            f"How long a login may take (180), from 1 to {_LONGEST_LOGIN}.",
            _parse_timeout,
        ),
        "listen_ports": Flag("--listen-port", "HOST:PORT", parse=_parse_addresses, repeatable=True),
        "redirect_host": Flag("--oidc-redirect-url-hostname", "HOST"),
        "keyboard_redirect_url": Flag("--oidc-redirect-url-authcode-keyboard", "URL"),
    },
)
_CONNECTION_FLAGS = FlagTable(
    ConnectionSettings,
    {
        "ca_files": _file_flag("--certificate-authority", "The provider's CA. Repeatable.", repeatable=True),
        "ca_data": Flag("--certificate-authority-data", "BASE64", "The same, inline. Repeatable.", repeatable=True),
        "insecure": Flag("--insecure-skip-tls-verify", help="Do not check the provider's certificate."),
        "proxy_url": Flag("--proxy-url", "URL", "An HTTP or SOCKS5 proxy for the provider (HTTPS_PROXY)."),
        "header_pairs": Flag(
            "--oidc-request-header",
            "KEY=VALUE",
            "Add to each request to the provider. Repeatable.",
            _parse_headers,
            repeatable=True,
        ),
    },
)
# kubelogin's flags for its logging, and for PKCE, which we always use. They are accepted, and a conversion drops them.
OBSOLETE_FLAGS = (
    Flag("--oidc-pkce-method", "METHOD", parse=_check_pkce_method),
    Flag("--oidc-use-pkce"),
    Flag("--vmodule", "PATTERN"),
    Flag("--log_backtrace_at", "LOCATION"),
    Flag("--log_dir", "PATH"),
    Flag("--log_file", "PATH"),
    Flag("--log_file_max_size", "SIZE"),
    Flag("--stderrthreshold", "LEVEL"),
    Flag("--add_dir_header"),
    Flag("--alsologtostderr"),
    Flag("--logtostderr"),
    Flag("--one_output"),
    Flag("--skip_headers"),
    Flag("--skip_log_headers"),
)
OIDC_FLAGS = FlagTable(
    OidcSettings,
    {
        "issuer": Flag("--oidc-issuer-url", "URL", "As the API server has it.", _parse_issuer, required=True),
        "client_id": Flag("--oidc-client-id", "ID", "The client that is registered with the provider.", required=True),
        "client_secret_text": Flag(
            "--oidc-client-secret", "SECRET", "The client's secret. Other users can see arguments."
        ),
        "client_secret_file": _file_flag("--oidc-client-secret-file", "Read the secret from this file."),
        "client_secret_variable": Flag("--oidc-client-secret-env", "NAME", "Read the secret from this variable."),
        "extra_scopes": Flag(
            "--oidc-extra-scope", "SCOPE", "As in email,offline_access. Repeatable.", _parse_scopes, repeatable=True
        ),
        "use_access_token": Flag(
            "--oidc-use-access-token", help="Give the cluster the access token, and not the ID token."
        ),
        "extra_param_pairs": Flag(
            "--oidc-auth-request-extra-params",
            "KEY=VALUE",
            "Add to the login request, as in login_hint=ada. Repeatable.",
            _parse_pairs,
            repeatable=True,
        ),
        "grant": Flag("--grant-type", "GRANT", f"One of {', '.join(_GRANTS)}.", _parse_grant),
        "subject_token_file": _file_flag(
            "--subject-token-file", "For token-exchange: read the token to trade from this file."
        ),
        "subject_token_variable": Flag(
            "--subject-token-env", "NAME", "For token-exchange: read it from this variable."
        ),
        "subject_token_type": Flag(
            "--subject-token-type", "TYPE", "jwt, id_token, access_token or a URI (jwt).", _parse_token_type
        ),
        "audience": Flag("--audience", "NAME", "For the two CI grants: whom the new token is for."),
        "login": _LOGIN_FLAGS,
        "connection": _CONNECTION_FLAGS,
        "token_cache_dir": Flag("--token-cache-dir", "PATH"),
        "username": Flag("--username", "NAME"),
    },
    others=(
        *OBSOLETE_FLAGS,
        Flag("--tls-renegotiation-once"),
        Flag("--tls-renegotiation-freely"),
        Flag("--password", "PASSWORD", parse=_check_password),
        Flag(TRAILING_WORDS, "WORD", parse=_refuse_trailing_word, repeatable=True),
    ),
)
