"""Show a user entry with only the values that are known to be harmless. Any other may be a secret."""

import re
from typing import Any

from kubectl_secure.credentials.sources.table import SOURCES
from kubectl_secure.credentials.stanza import INSTALL_HINT
from kubectl_secure.terminal.flags import scan_flags

MASK = "REDACTED"
# fmt: off
_HARMLESS_FIELDS = {
    "apiVersion", "command", "interactiveMode", "provideClusterInfo", "name", "cluster", "namespace", "user",
    "tokenFile", "client-certificate", "client-key", "username", "as", "as-uid", "as-groups",
    "idp-issuer-url", "idp-certificate-authority", "client-id", "extra-scopes",
}
_HARMLESS_VARIABLES = {
    "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_STS_REGIONAL_ENDPOINTS", "AWS_CONFIG_FILE",
    "CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME", "AZURE_CONFIG_DIR", "AAD_LOGIN_METHOD", "OCI_CLI_PROFILE",
    "VAULT_ADDR", "VAULT_NAMESPACE", "KUBECONFIG", "KUBECACHEDIR",
}
# The flags, of our own sources and of the plugins that we know, whose value is a name, a path or a choice.
_HARMLESS_FLAGS = {
    "token-cache-storage", "token-cache-dir", "account", "api-version", "ttl", "watch", "watch-env",
    "oidc-issuer-url", "oidc-client-id", "oidc-extra-scope", "oidc-redirect-url", "grant-type", "audience",
    "listen-address", "browser-command", "authentication-timeout-sec", "certificate-authority",
    "kubeconfig", "context", "namespace", "name", "duration", "common-name", "group", "signer-name", "wait",
    "bound-object-kind", "bound-object-name", "role", "mount", "address", "vault-namespace", "ca-cert",
    "cluster", "cluster-name", "cluster-id", "region", "profile", "role-arn", "output", "version", "project",
    "location", "server-id", "client-id", "tenant-id", "environment", "cache-dir", "config-file",
}
_SUBCOMMANDS = {
    "secure", "credential", "oidc-login", "get-token", "eks", "kubernetes", "cluster", "kubeconfig",
    "exec-credential", "ce", "generate-token",
}
# fmt: on
_FLAG = re.compile(r"--[a-z][a-z_-]*|-[A-Za-z]")
# A URL's user or query may hold a secret, and so may a command line that stands where a name is expected.
_MAY_HOLD_SECRET = re.compile(r"://.*[@?#]|[=\n]|\s-", re.DOTALL)


def masked(fields: dict[str, Any]) -> Any:
    return _Masker().mask(fields)


def secrets(fields: dict[str, Any]) -> set[str]:
    """All that `masked` hides."""
    masker = _Masker()
    masker.mask(fields)
    return masker.hidden


class _Masker:
    def __init__(self) -> None:
        self.hidden: set[str] = set()

    def mask(self, value: Any, harmless: bool = False) -> Any:
        if isinstance(value, list):
            return [self.mask(item, harmless) for item in value]
        if isinstance(value, dict):
            return {key: self._mask_field(value, key) for key in value}
        if not value or not isinstance(value, str) or value == INSTALL_HINT:
            return value
        if harmless and not _MAY_HOLD_SECRET.search(value):
            return value
        self.hidden.add(value)
        return MASK

    def _mask_field(self, fields: dict[str, Any], key: str) -> Any:
        value = fields[key]
        if key == "args" and isinstance(value, list) and all(isinstance(word, str) for word in value):
            return self._mask_arguments(value, is_ours="credential" in value[:2])
        if key == "extensions":
            self.hidden.add(repr(value))
            return MASK
        is_harmless_variable = key == "value" and str(fields.get("name")) in _HARMLESS_VARIABLES
        return self.mask(value, key in _HARMLESS_FIELDS or is_harmless_variable)

    def _mask_arguments(self, words: list[str], *, is_ours: bool) -> list[str]:
        if "--" not in words:
            return self._mask_words(words)
        end = words.index("--")
        shown = [*self._mask_words(words[:end]), "--"]
        rest = words[end + 1 :]
        if is_ours and rest and not rest[0].startswith("-"):
            shown.append(self.mask(rest.pop(0), harmless=True))  # The wrapped program.
        return shown + self._mask_arguments(rest, is_ours=False)

    def _mask_words(self, words: list[str]) -> list[str]:
        """We do not know which of another program's flags take a value, so any word after a flag may be one."""
        shown = []
        open_flag = ""  # The word before this one, if that was a flag with no `=`.
        # With no flag said to take a value, the scanner gives one result for each word.
        for word in scan_flags(words, valued=()):
            text = words[word.index]
            is_flag = bool(_FLAG.fullmatch(word.name))
            if is_flag and word.value is not None:
                shown.append(f"{word.name}={self.mask(word.value, _is_harmless_flag(word.name))}")
            elif is_flag and (not open_flag or _is_harmless_flag(word.name)):
                shown.append(text)
            elif open_flag:
                shown.append(self.mask(text, _is_harmless_flag(open_flag)))
            else:
                shown.append(self.mask(text, text in _SUBCOMMANDS or text in SOURCES))
            open_flag = text if text.startswith("-") and "=" not in text else ""
        return shown


def _is_harmless_flag(name: str) -> bool:
    return name.startswith("--") and name[2:] in _HARMLESS_FLAGS
