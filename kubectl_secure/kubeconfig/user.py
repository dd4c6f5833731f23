"""Credentials and impersonation: the kubeconfig's user entry, overridden by flags and checked as clientcmd does."""

import os
from dataclasses import dataclass, field
from urllib.parse import quote

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.exec_plugin import ExecPlugin
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.load import Entry


@dataclass(frozen=True)
class Pem:
    """A certificate or key: embedded, or in a file that may be replaced while we run."""

    file: str = ""
    data: bytes = field(default=b"", repr=False)

    def __bool__(self) -> bool:
        return bool(self.file or self.data)


@dataclass(frozen=True)
class UserCredentials:
    entry: Entry
    token: str = field(default="", repr=False)
    token_file: str = ""
    basic: tuple[str, str] | None = field(default=None, repr=False)
    key_pair: tuple[Pem, Pem] | None = None
    plugin: ExecPlugin | None = None
    oidc: bool = False

    @property
    def anonymous(self) -> bool:
        return not (self.token or self.token_file or self.basic or self.key_pair or self.plugin or self.oidc)


def user_credentials(user: Entry, flags: GlobalFlags) -> UserCredentials:
    token = flags.token or user.text("token")
    token_file = "" if flags.token else user.path("tokenFile")
    username = flags.username or user.text("username")
    password = flags.password or user.text("password")
    if (token or token_file) and (username or password):
        raise user.fault("both a token and a username or password are given, and only one is allowed")
    if flags.password and not username:
        raise UsageError("--password needs --username")
    key_pair = _key_pair(user, flags)
    if (flags.token or flags.username) and not (flags.client_certificate or flags.client_key):
        # The API server looks at a certificate first, so sending the entry's would override the flag.
        key_pair = None

    has_plugin = user.fields.get("exec") is not None
    has_provider = user.fields.get("auth-provider") is not None
    if has_plugin and has_provider:
        raise user.fault("exec and auth-provider are both set, and only one is allowed")
    plugin = ExecPlugin.parse(user.child("exec")) if has_plugin else None
    has_header = bool(token or token_file or username)
    uses_provider = has_provider and not has_header
    if uses_provider:
        name = user.child("auth-provider").text("name")
        if name != "oidc":
            hint = "Replace it with your provider's exec plugin."
            raise user.fault(f"auth-provider {name!r} is not supported", hint)
    return UserCredentials(
        entry=user,
        token=token,
        token_file=token_file,
        basic=(username, password) if username else None,
        key_pair=key_pair,
        plugin=None if has_header or key_pair else plugin,
        oidc=uses_provider,
    )


def impersonation_headers(user: Entry, flags: GlobalFlags) -> tuple[tuple[str, str], ...]:
    """Each flag replaces its own field and leaves the entry's others in place."""
    extras = _impersonation_extras(user, flags)
    name = flags.as_user or user.text("as")
    uid = flags.as_uid or user.text("as-uid")
    headers = [("Impersonate-Uid", uid)] if uid else []
    headers += [("Impersonate-Group", group) for group in flags.as_groups or user.texts("as-groups")]
    for key, values in extras.items():
        escaped = quote(key, safe="!#$&'*+^`|", errors="surrogateescape")
        headers += [(f"Impersonate-Extra-{escaped}", value) for value in values]
    if not name and not headers:
        return ()
    # A blank name would be trimmed on the way, and the request would run as the real user.
    if not name.strip():
        raise user.fault("impersonation needs a user name", "Add --as USER.")
    headers.insert(0, ("Impersonate-User", name))
    return tuple((key, header_value(value, key)) for key, value in headers)


def _impersonation_extras(user: Entry, flags: GlobalFlags) -> dict[str, list[str]]:
    in_entry = user.child("as-user-extra")
    in_flags: dict[str, list[str]] = {}
    for pair in flags.as_user_extra:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise UsageError(f"--as-user-extra takes KEY=VALUE, not {pair!r}")
        in_flags.setdefault(key, []).append(value)
    return {str(key): list(in_entry.texts(key)) for key in in_entry.fields} | in_flags


def header_value(text: str, label: str) -> str:
    """Go sends UTF-8 and http.client encodes Latin-1, so spell the UTF-8 bytes in Latin-1."""
    if any(character < " " or character == "\x7f" for character in text):
        raise UsageError(f"{label} holds a line break or another control character")
    return text.strip(" ").encode("utf-8", "surrogateescape").decode("latin-1")


def pem_setting(entry: Entry, key: str, flag: str | None) -> Pem:
    """The value of `key` or `key-data`, unless a flag replaces both."""
    if flag:
        return Pem(file=os.path.abspath(flag))
    found = Pem(entry.path(key), entry.data(f"{key}-data"))
    if found.file and found.data:
        raise entry.fault(f"{key} and {key}-data are both set, and only one is allowed")
    return found


def _key_pair(user: Entry, flags: GlobalFlags) -> tuple[Pem, Pem] | None:
    certificate = pem_setting(user, "client-certificate", flags.client_certificate)
    if not certificate:
        if flags.client_key:
            raise UsageError("--client-key needs --client-certificate")
        return None
    key = pem_setting(user, "client-key", flags.client_key)
    if not key:
        raise user.fault("a client certificate needs client-key, client-key-data or --client-key")
    return certificate, key
