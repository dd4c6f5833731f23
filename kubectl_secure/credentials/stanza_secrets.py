"""Show a user entry with nothing but the values that are known to be harmless. Any other may be a secret."""

import re
from typing import Any

from kubectl_secure.credentials.stanza import INSTALL_HINT

MASK = "REDACTED"
_HARMLESS_FIELDS = {
    *("apiVersion", "command", "interactiveMode", "provideClusterInfo", "name", "cluster", "namespace", "user"),
    *("tokenFile", "client-certificate", "client-key", "username", "as", "as-uid", "as-groups"),
    *("idp-issuer-url", "idp-certificate-authority", "client-id", "extra-scopes"),
}
_HARMLESS_VARIABLES = {
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_STS_REGIONAL_ENDPOINTS", "AWS_CONFIG_FILE"),
    *("CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME", "AZURE_CONFIG_DIR", "AAD_LOGIN_METHOD", "OCI_CLI_PROFILE"),
    *("VAULT_ADDR", "VAULT_NAMESPACE", "KUBECONFIG", "KUBECACHEDIR"),
}
# The flags, of our own sources and of the plugins that we know, whose value is a name, a path or a choice.
_HARMLESS_FLAGS = {
    *("token-cache-storage", "token-cache-dir", "account", "api-version", "ttl", "watch", "watch-env"),
    *("oidc-issuer-url", "oidc-client-id", "oidc-extra-scope", "oidc-redirect-url", "grant-type", "audience"),
    *("listen-address", "browser-command", "authentication-timeout-sec", "certificate-authority"),
    *("kubeconfig", "context", "namespace", "name", "duration", "common-name", "group", "signer-name", "wait"),
    *("bound-object-kind", "bound-object-name", "role", "mount", "address", "vault-namespace", "ca-cert"),
    *("cluster", "cluster-name", "cluster-id", "region", "profile", "role-arn", "output", "version", "project"),
    *("location", "server-id", "client-id", "tenant-id", "environment", "cache-dir", "config-file"),
}
_SUBCOMMANDS = {
    *("secure", "credential", "oidc", "service-account", "certificate", "vault", "cache", "oidc-login", "get-token"),
    *("eks", "kubernetes", "cluster", "kubeconfig", "exec-credential", "ce", "generate-token"),
}
_FLAG = re.compile(r"--[a-z][a-z_-]*|-[A-Za-z]")
# A URL's user or query may hold a secret, and so may a command line that stands where a name is expected.
_NOT_PLAIN = re.compile(r"://.*[@?#]|[=\n]|\s-", re.DOTALL)


def masked(fields: dict[str, Any]) -> Any:
    return _mask(fields, set())


def secrets(fields: dict[str, Any]) -> set[str]:
    """All that `masked` hides."""
    found: set[str] = set()
    _mask(fields, found)
    return found


def _mask(value: Any, found: set[str], harmless: bool = False) -> Any:
    if isinstance(value, list):
        return [_mask(item, found, harmless) for item in value]
    if isinstance(value, dict):
        return {key: _mask_field(value, key, found) for key in value}
    if not value or not isinstance(value, str) or value == INSTALL_HINT or (harmless and not _NOT_PLAIN.search(value)):
        return value
    found.add(value)
    return MASK


def _mask_field(fields: dict[str, Any], key: str, found: set[str]) -> Any:
    value = fields[key]
    if key == "args" and isinstance(value, list) and all(isinstance(word, str) for word in value):
        return _mask_arguments(value, found)
    if key == "extensions":
        found.add(repr(value))
        return MASK
    harmless_variable = key == "value" and str(fields.get("name")) in _HARMLESS_VARIABLES
    return _mask(value, found, key in _HARMLESS_FIELDS or harmless_variable)


def _mask_arguments(words: list[str], found: set[str]) -> list[str]:
    ours = "credential" in words[:2]
    wrapped_program = words.index("--") + 1 if ours and "--" in words else None
    shown = []
    for index, word in enumerate(words):
        previous = words[index - 1] if index else ""
        flag, equals, value = word.partition("=")
        # What follows a flag may be its value, whatever it looks like.
        may_be_value = previous.startswith("-") and previous != "--" and "=" not in previous
        if word == "--":
            shown.append(word)
        elif _FLAG.fullmatch(flag) and (equals or not may_be_value or flag[2:] in _HARMLESS_FLAGS):
            shown.append(flag + equals + _mask(value, found, flag[2:] in _HARMLESS_FLAGS))
        elif may_be_value:
            shown.append(_mask(word, found, previous.startswith("--") and previous[2:] in _HARMLESS_FLAGS))
        else:
            shown.append(_mask(word, found, word in _SUBCOMMANDS or index == wrapped_program))
    return shown
