"""Turn what a user entry has now into the words that follow `credential`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_secure.credentials.call import flags_of
from kubectl_secure.credentials.sources.cache import CacheSource
from kubectl_secure.credentials.sources.flags import find_flags
from kubectl_secure.credentials.sources.oidc.settings import OBSOLETE_FLAGS
from kubectl_secure.credentials.sources.oidc.source import OidcSource
from kubectl_secure.kubeconfig.load import Entry

_KUBELOGIN_COMMANDS = (["kubectl", "oidc-login"], ["kubelogin"], ["kubectl-oidc_login"])
_DROPPED_FLAGS = {"--v", *(flag.name for flag in OBSOLETE_FLAGS)}
_PATH_FLAGS = ("--certificate-authority", "--local-server-cert", "--local-server-key")
# For each key of an `auth-provider: oidc`, the flag that takes its value.
_PROVIDER_FLAGS = {
    "idp-issuer-url": "--oidc-issuer-url",
    "client-id": "--oidc-client-id",
    "client-secret": "--oidc-client-secret",
    "extra-scopes": "--oidc-extra-scope",
    "idp-certificate-authority": "--certificate-authority",
    "idp-certificate-authority-data": "--certificate-authority-data",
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
    command = stanza.text("command")
    if not command:
        raise user.fault("there is no exec plugin or auth-provider to convert", _GIVE_A_SOURCE)
    arguments = list(stanza.texts("args"))
    words = [os.path.basename(command), *arguments]
    # Azure's kubelogin has a get-token too, but no issuer flag.
    has_issuer = any(word.name == "--oidc-issuer-url" for word, _ in find_flags(arguments, flags_of(OidcSource)))
    if has_issuer and "get-token" in words:
        for prefix in _KUBELOGIN_COMMANDS:
            if words[: len(prefix)] == prefix:
                return _from_kubelogin(words[len(prefix) :], user)
    program = stanza.path("command") if os.path.dirname(command) else command
    return Conversion([CacheSource.kind, "--", program, *arguments], complete=True)


def _from_provider(provider: Entry) -> Conversion:
    name = provider.text("name")
    if name != "oidc":
        raise provider.fault(
            f"auth-provider {name!r} cannot be converted",
            "name its exec plugin, as in: kubectl secure auth setup cache -- gke-gcloud-auth-plugin",
        )
    config = provider.child("config")
    for key in ("idp-issuer-url", "client-id"):
        if not config.text(key):
            raise provider.fault(f"its auth-provider has no {key}", _GIVE_A_SOURCE)
    flags = [(flag, config.text(key)) for key, flag in _PROVIDER_FLAGS.items() if config.text(key)]
    return Conversion(
        _oidc_arguments(flags, provider),
        refresh_token=config.text("refresh-token"),
        id_token=config.text("id-token"),
        complete=set(config.fields) <= {*_PROVIDER_FLAGS, "refresh-token", "id-token"},
    )


def _from_kubelogin(words: list[str], user: Entry) -> Conversion:
    """A word that `oidc` does not take is kept, so that it is then refused by name."""
    flags = []
    notes = ["kubelogin's own cache is not read or removed; `kubectl oidc-login clean` removes it"]
    for word, flag in find_flags(words, flags_of(OidcSource)):
        if word.name == "get-token" or (flag and flag.name in _DROPPED_FLAGS):
            continue
        if word.name == "--token-cache-storage" and word.value == "disk":
            notes.append("--token-cache-storage=disk is left out, so that no token is kept in a plain file")
        else:
            flags.append((word.name, word.value))
    return Conversion(_oidc_arguments(flags, user), tuple(notes), from_kubelogin=True, complete=True)


def _oidc_arguments(flags: Sequence[tuple[str, str | None]], user: Entry) -> list[str]:
    arguments = [OidcSource.kind]
    for name, value in flags:
        if value is None:
            arguments.append(name)
        elif name in _PATH_FLAGS:
            arguments.append(f"{name}={_locate(value, user)}")
        else:
            arguments.append(f"{name}={value}")
    return arguments


def _locate(path: str, user: Entry) -> str:
    """The old plugin looked in its working directory. If the file is not here, one beside the kubeconfig is meant."""
    if path and user.file and not os.path.exists(path) and (user.file.parent / path).exists():
        return str(user.file.parent / path)
    return path
