"""The variables and files by which the cloud plugins choose an account, as each one's source code has it."""

import configparser
import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kubectl_secure.terminal.flags import scan_flags

# A setting that names a further file, such as `key_file` or `credential_file_override`.
_FILE_SETTING = re.compile(
    r"^[ \t]*[\w.-]*[_-]file(?:_override)?[ \t]*[=:][ \t]*(\S.*?)\s*$", re.MULTILINE | re.IGNORECASE
)


@dataclass(frozen=True)
class AccountInputs:
    # A name that ends in * stands for all that begin so.
    variables: Sequence[str]
    # Present or not. A folder stands for all that is in it.
    files: Sequence[str]
    # False where the plugin is set to ask another program, whose choice of account cannot be seen.
    complete: bool = True


@dataclass(frozen=True)
class _KnownPlugin:
    # The word in its arguments that makes it print a credential, if it needs one.
    subcommand: str
    read_inputs: Callable[[Sequence[str]], AccountInputs]


def inputs_of(command: Sequence[str]) -> AccountInputs | None:
    """None for a plugin that is not known."""
    plugin = _PLUGINS.get(os.path.basename(command[0]))
    arguments = command[1:]
    if not plugin or (plugin.subcommand and plugin.subcommand not in arguments):
        return None
    # int128's kubelogin has the same name and subcommand as Azure's.
    if _flag_values(arguments, "--oidc-issuer-url"):
        return None
    return plugin.read_inputs(arguments)


def all_account_files() -> list[str]:
    """Those of all the known plugins, for a script that may call any of them."""
    return [path for plugin in _PLUGINS.values() for path in plugin.read_inputs(()).files]


def _aws(arguments: Sequence[str]) -> AccountInputs:
    """botocore's credentials.py and configprovider.py."""
    settings = [
        _variable_or("AWS_CONFIG_FILE", "~/.aws/config"),
        _variable_or("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    ]
    files = [
        *settings,
        *_files_named_in(settings),
        *_variable_values(
            "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "AWS_CREDENTIAL_FILE"
        ),
        *(_variable_values("BOTO_CONFIG") or ["/etc/boto.cfg", "~/.boto"]),
        "~/.aws/sso/cache",
        _variable_or("AWS_LOGIN_CACHE_DIRECTORY", "~/.aws/login/cache"),
    ]
    profiles = (
        _flag_values(arguments, "--profile") or _variable_values("AWS_PROFILE", "AWS_DEFAULT_PROFILE") or ["default"]
    )
    return AccountInputs(("AWS_*", "BOTO_CONFIG"), files, complete=not _has_credential_process(settings, profiles))


def _has_credential_process(files: Sequence[str], profiles: Sequence[str]) -> bool:
    """Whether one of these profiles, or a source_profile behind it, has one. True if that cannot be told."""
    settings = configparser.RawConfigParser(strict=False)
    try:
        for file in files:
            settings.read_string(_read_text(file))
    except configparser.Error:
        return True
    chain = list(profiles)
    for profile in chain:
        for section in settings.sections():
            if section.removeprefix("profile ").strip(" \"'") != profile:
                continue
            if settings.has_option(section, "credential_process"):
                return True
            source = settings.get(section, "source_profile", fallback=profile)
            if source not in chain:
                chain.append(source)
    return False


def _gke(arguments: Sequence[str]) -> AccountInputs:
    """cloud-provider-gcp's cmd/gke-gcloud-auth-plugin, and the config.py and properties.py of the gcloud it runs."""
    folder = _variable_or("CLOUDSDK_CONFIG", "~/.config/gcloud")
    active_config = os.path.join(folder, "active_config")
    active = os.environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME") or _read_text(active_config).strip() or "default"
    settings = [os.path.join(folder, "configurations", f"config_{active}")]
    gcloud = shutil.which("gcloud")
    if gcloud:
        settings.append(str(Path(gcloud).resolve().parent.parent / "properties"))
    keys = [
        *_files_named_in(settings),
        *_variable_values("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"),
        *_variable_values("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "CLOUDSDK_AUTH_AUTHORIZATION_TOKEN_FILE"),
        os.path.join(folder, "application_default_credentials.json"),
        "~/.config/gcloud/application_default_credentials.json",  # Go's library does not read CLOUDSDK_CONFIG.
    ]
    files = [active_config, os.path.join(folder, "credentials.db"), *settings, *keys]
    # The plugin serves a token of its own from beside the kubeconfig, until the current context changes.
    kubeconfigs = list(filter(None, _variable_or("KUBECONFIG", "~/.kube/config").split(os.pathsep)))
    caches = [os.path.join(os.path.dirname(file), "gke_gcloud_auth_plugin_cache") for file in kubeconfigs]
    files += caches
    if any(os.path.exists(os.path.expanduser(cache)) for cache in caches):
        files += kubeconfigs
    federated = any('"credential_source"' in _read_text(key) for key in keys)
    variables = ("CLOUDSDK_*", "GOOGLE_APPLICATION_CREDENTIALS", "GCE_METADATA_*", "GKE_AUTH_PLUGIN_*", "KUBECONFIG")
    return AccountInputs(variables, files, complete=not federated)


def _azure(arguments: Sequence[str]) -> AccountInputs:
    """Azure/kubelogin's pkg/internal/env and token/options.go. Two of its login methods run az and azd."""
    az = _variable_or("AZURE_CONFIG_DIR", "~/.azure")
    azd = _variable_or("AZD_CONFIG_DIR", "~/.azd")
    # Only the login record: KUBECACHEDIR holds kubectl's own caches too.
    records = [os.path.join(folder, "auth.json") for folder in _variable_values("KUBECACHEDIR")]
    files = [
        *(_flag_values(arguments, "--cache-dir", "--token-cache-dir") or ["~/.kube/cache/kubelogin", *records]),
        *_flag_values(arguments, "--client-certificate", "--federated-token-file"),
        *_variable_values("AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE", "ARM_CLIENT_CERTIFICATE_PATH"),
        *_variable_values("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"),
        *(os.path.join(az, name) for name in ("azureProfile.json", "config", "clouds.config")),
        *(os.path.join(azd, name) for name in ("auth.json", "config.json")),
    ]
    own = ["AAD_*", "AZURE_*", "ARM_*", "AZD_*", "KUBECACHEDIR"]
    of_ci_jobs = ["AZURESUBSCRIPTION_*", "SYSTEM_ACCESSTOKEN", "SYSTEM_OIDCREQUESTURI", "ACTIONS_ID_TOKEN_REQUEST_*"]
    of_managed_identities = ["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "IMDS_ENDPOINT", "MSI_ENDPOINT", "MSI_SECRET"]
    return AccountInputs(own + of_ci_jobs + of_managed_identities, files)


def _doctl(arguments: Sequence[str]) -> AccountInputs:
    """doctl's commands/doit.go and kubernetes.go. It serves a token of its own, from a file named for the cluster."""
    files = [*_flag_values(arguments, "--config", "-c"), *_variable_values("DIGITALOCEAN_CONFIG")]
    clusters = [word for word in arguments if re.fullmatch("[0-9a-f-]{36}", word)] or arguments[-1:]
    for folder in (_variable_or("XDG_CONFIG_HOME", "~/.config"), "~/Library/Application Support"):
        files.append(f"{folder}/doctl/config.yaml")
        for cluster in clusters:
            files += [f"{folder}/doctl/cache/exec-credential/{cluster}{end}" for end in (".json", "_sso.json")]
    return AccountInputs(("DIGITALOCEAN_*", "XDG_CONFIG_HOME"), files)


def _oci(arguments: Sequence[str]) -> AccountInputs:
    """oci-cli's cli_root.py, cli_util.py and cli_constants.py."""
    defaults = [
        *_flag_values(arguments, "--cli-rc-file", "--defaults-file"),
        "~/.oci/oci_cli_rc",
        "~/.oci/cli-defaults",
    ]
    # A resource principal's token and key are each either the value itself or a path.
    paths = [value for name, value in sorted(os.environ.items()) if name.startswith("OCI_") and _is_path(name, value)]
    settings = [*_flag_values(arguments, "--config-file"), "~/.oci/config", "~/.oraclebmc/config", *defaults, *paths]
    settings += _files_named_in(settings)  # The defaults may name another config file, and that names the key.
    return AccountInputs(("OCI_*",), [*settings, *_files_named_in(settings)])


def _is_path(variable: str, value: str) -> bool:
    return variable.endswith(("_FILE", "_TOKEN_PATH")) or os.path.isfile(value)


# By the program's name.
_PLUGINS = {
    "aws": _KnownPlugin("get-token", _aws),
    "gke-gcloud-auth-plugin": _KnownPlugin("", _gke),
    "kubelogin": _KnownPlugin("get-token", _azure),
    "doctl": _KnownPlugin("exec-credential", _doctl),
    "oci": _KnownPlugin("generate-token", _oci),
}


def _variable_or(variable: str, default: str) -> str:
    return os.path.expandvars(os.environ.get(variable) or default)


def _variable_values(*variables: str) -> list[str]:
    return [os.environ[name] for name in variables if os.environ.get(name)]


def _flag_values(arguments: Sequence[str], *names: str) -> list[str]:
    return [word.value or "" for word in scan_flags(arguments, names) if word.name in names]


def _files_named_in(files: Sequence[str]) -> list[str]:
    return [path for file in files for path in _FILE_SETTING.findall(_read_text(file))]


def _read_text(file: str) -> str:
    path = os.path.expanduser(file)
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    return Path(path).read_text(errors="replace")
