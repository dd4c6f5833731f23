"""Turn what a user entry has now into the words that follow `credential`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kubectl_secure.kubeconfig.load import Entry

_KUBELOGIN = (["kubectl", "oidc-login"], ["kubelogin"], ["kubectl-oidc_login"])
_LOG_SWITCHES = ("add_dir_header", "alsologtostderr", "logtostderr", "one_output", "skip_headers", "skip_log_headers")
_SWITCHES = (
    *("oidc-use-access-token", "force-refresh", "insecure-skip-tls-verify", "skip-open-browser", "oidc-use-pkce"),
    *("tls-renegotiation-once", "tls-renegotiation-freely", *_LOG_SWITCHES),
)
# Its logging, and its choices about PKCE, which we always use. `oidc` takes all else, its removed flags too.
_DROPPED = (
    *("v", "vmodule", "log_backtrace_at", "log_dir", "log_file", "log_file_max_size", "stderrthreshold"),
    *("oidc-use-pkce", "oidc-pkce-method", *_LOG_SWITCHES),
)
_PATHS = ("certificate-authority", "local-server-cert", "local-server-key")
_PROVIDER_FLAGS = {
    "idp-issuer-url": "oidc-issuer-url",
    "client-id": "oidc-client-id",
    "client-secret": "oidc-client-secret",
    "extra-scopes": "oidc-extra-scope",
    "idp-certificate-authority": "certificate-authority",
    "idp-certificate-authority-data": "certificate-authority-data",
}
_GIVE_A_SOURCE = "give a SOURCE; `kubectl secure auth setup --help` lists them"


@dataclass(frozen=True)
class Conversion:
    arguments: list[str] = field(repr=False)
    notes: tuple[str, ...] = ()
    refresh_token: str = field(default="", repr=False)
    id_token: str = field(default="", repr=False)
    from_kubelogin: bool = False
    # Whether the arguments and the store get all that the entry's exec or auth-provider held.
    complete: bool = False


def convert(user: Entry) -> Conversion:
    if user.fields.get("auth-provider") is not None:
        return _from_provider(user.child("auth-provider"))
    stanza = user.child("exec")
    if not (command := stanza.text("command")):
        raise user.fault("there is no exec plugin or auth-provider to convert", _GIVE_A_SOURCE)
    arguments = list(stanza.texts("args"))
    words = [os.path.basename(command), *arguments]
    # Azure's program of the same name has a get-token too, but no issuer flag.
    if any(word.partition("=")[0] == "--oidc-issuer-url" for word in words) and "get-token" in words:
        for lead in _KUBELOGIN:
            if words[: len(lead)] == lead:
                return _from_kubelogin(words[len(lead) :], user)
    program = stanza.path("command") if os.path.dirname(command) else command
    return Conversion(["cache", "--", program, *arguments], complete=True)


def _from_provider(provider: Entry) -> Conversion:
    if (name := provider.text("name")) != "oidc":
        raise provider.fault(
            f"auth-provider {name!r} cannot be converted",
            "name its exec plugin, as in: kubectl secure auth setup cache -- gke-gcloud-auth-plugin",
        )
    config = provider.child("config")
    if missing := [key for key in ("idp-issuer-url", "client-id") if not config.text(key)]:
        raise provider.fault(f"its auth-provider has no {missing[0]}", _GIVE_A_SOURCE)
    flags = [(flag, config.text(key)) for key, flag in _PROVIDER_FLAGS.items() if config.text(key)]
    complete = set(config.fields) <= {*_PROVIDER_FLAGS, "refresh-token", "id-token"}
    return Conversion(
        _oidc(flags, provider), (), config.text("refresh-token"), config.text("id-token"), complete=complete
    )


def _from_kubelogin(words: list[str], user: Entry) -> Conversion:
    flags = []
    notes = ["kubelogin's own cache is not read or removed; `kubectl oidc-login clean` removes it"]
    for name, value in _flags(words):
        if name == "token-cache-storage" and value == "disk":
            notes.append("--token-cache-storage=disk is left out, so that no token is kept in a plain file")
        elif name not in _DROPPED:
            flags.append((name, value))
    return Conversion(_oidc(flags, user), tuple(notes), from_kubelogin=True, complete=True)


def _flags(words: list[str]) -> Iterator[tuple[str, str | None]]:
    pending = words[::-1]
    while pending:
        word = pending.pop()
        name, equals, value = word.lstrip("-").partition("=")
        if word == "get-token" or (word.startswith("-v") and word != "-v"):
            continue
        if equals or name in _SWITCHES or not pending:
            yield name, value if equals else None
        else:
            yield name, pending.pop()


def _oidc(flags: Sequence[tuple[str, str | None]], user: Entry) -> list[str]:
    words = ["oidc"]
    for name, value in flags:
        # These were looked for in the caller's folder, but one that lies beside the kubeconfig is the one meant.
        if value and name in _PATHS and user.file and not os.path.exists(value) and (user.file.parent / value).exists():
            value = str(user.file.parent / value)
        words.append(f"--{name}" if value is None else f"--{name}={value}")
    return words
