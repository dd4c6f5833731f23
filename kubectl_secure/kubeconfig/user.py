"""Who we claim to be: the kubeconfig's user entry with the flags laid over it, checked as clientcmd checks it."""

import os
from dataclasses import dataclass, field
from urllib.parse import quote

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.exec_plugin import ExecPlugin
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.load import Entry


@dataclass(frozen=True)
class Pem:
    """A certificate or key: embedded, or in a file that may be rotated under us."""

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


def identify(user: Entry, flags: GlobalFlags) -> UserCredentials:
    token = flags.token or user.text("token")
    token_file = "" if flags.token else user.path("tokenFile")
    username, password = flags.username or user.text("username"), flags.password or user.text("password")
    if (token or token_file) and (username or password):
        raise user.fault("both a token and a username or password are given, and only one is allowed")
    if flags.password and not username:
        raise UsageError("--password needs --username")
    key_pair = _key_pair(user, flags)
    if (flags.token or flags.username) and not (flags.client_certificate or flags.client_key):
        # The API server looks at a certificate first, so sending the entry's would silence the flag.
        key_pair = None

    has_plugin, has_provider = (user.fields.get(key) is not None for key in ("exec", "auth-provider"))
    if has_plugin and has_provider:
        raise user.fault("exec and auth-provider are both set, and only one is allowed")
    plugin = ExecPlugin.parse(user.child("exec")) if has_plugin else None
    has_header = bool(token or token_file or username)
    if has_provider and not has_header and (name := user.child("auth-provider").text("name")) != "oidc":
        raise user.fault(f"auth-provider {name!r} is not supported", "Replace it with your provider's exec plugin.")
    return UserCredentials(
        entry=user,
        token=token,
        token_file=token_file,
        basic=(username, password) if username else None,
        key_pair=key_pair,
        plugin=None if has_header or key_pair else plugin,
        oidc=has_provider and not has_header,
    )


def impersonation_headers(user: Entry, flags: GlobalFlags) -> tuple[tuple[str, str], ...]:
    """Each flag replaces its own field and leaves the entry's others in place."""
    listed = user.child("as-user-extra")
    given: dict[str, list[str]] = {}
    for pair in flags.as_user_extra:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise UsageError(f"--as-user-extra takes KEY=VALUE, not {pair!r}")
        given.setdefault(key, []).append(value)
    extras = {str(key): list(listed.texts(key)) for key in listed.fields} | given

    name, uid = flags.as_user or user.text("as"), flags.as_uid or user.text("as-uid")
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
    return tuple((key, header_value(value, key)) for key, value in [("Impersonate-User", name), *headers])


def header_value(text: str, label: str) -> str:
    """Go sends UTF-8 and http.client encodes Latin-1, so spell the UTF-8 bytes in Latin-1."""
    if any(character < " " or character == "\x7f" for character in text):
        raise UsageError(f"{label} holds a line break or another control character")
    return text.strip(" ").encode("utf-8", "surrogateescape").decode("latin-1")


def pem(entry: Entry, key: str, flag: str | None) -> Pem:
    """The value of `key` or `key-data`, unless a flag replaces both."""
    if flag:
        return Pem(file=os.path.abspath(flag))
    found = Pem(entry.path(key), entry.data(f"{key}-data"))
    if found.file and found.data:
        raise entry.fault(f"{key} and {key}-data are both set, and only one is allowed")
    return found


def _key_pair(user: Entry, flags: GlobalFlags) -> tuple[Pem, Pem] | None:
    certificate = pem(user, "client-certificate", flags.client_certificate)
    if not certificate:
        if flags.client_key:
            raise UsageError("--client-key needs --client-certificate")
        return None
    if not (key := pem(user, "client-key", flags.client_key)):
        raise user.fault("a client certificate needs client-key, client-key-data or --client-key")
    return certificate, key
