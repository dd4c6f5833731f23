"""The variables and files by which the cloud plugins choose an account, as each one's source code has it."""

import configparser
import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

# A setting that names a further file, such as `key_file` or `credential_file_override`.
_FILE_SETTING = re.compile(
    r"^[ \t]*[\w.-]*[_-]file(?:_override)?[ \t]*[=:][ \t]*(\S.*?)\s*$", re.MULTILINE | re.IGNORECASE
)


@dataclass(frozen=True)
class Inputs:
    # A name that ends in * stands for all that begin so.
    variables: Sequence[str]
    # Present or not. A folder stands for all that is in it.
    files: Sequence[str]
    # False where the plugin is set to ask another program, whose choice of account cannot be seen.
    complete: bool = True


def inputs_of(command: Sequence[str]) -> Inputs | None:
    """None for a plugin that is not known."""
    program, arguments = os.path.basename(command[0]), command[1:]
    if program not in _PLUGINS:
        return None
    subcommand, read = _PLUGINS[program]
    # int128's kubelogin has the same name and subcommand as Azure's.
    if (subcommand and subcommand not in arguments) or _flag(arguments, "--oidc-issuer-url"):
        return None
    return read(arguments)


def account_files() -> list[str]:
    """Those of all the known plugins, for a script that may call any of them."""
    return [path for _, read in _PLUGINS.values() for path in read(()).files]


def _aws(arguments: Sequence[str]) -> Inputs:
    """botocore's credentials.py and configprovider.py."""
    settings = [_path("AWS_CONFIG_FILE", "~/.aws/config"), _path("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")]
    files = [
        *settings,
        *_named_in(settings),
        *_values("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "AWS_CREDENTIAL_FILE"),
        *(_values("BOTO_CONFIG") or ["/etc/boto.cfg", "~/.boto"]),
        "~/.aws/sso/cache",
        _path("AWS_LOGIN_CACHE_DIRECTORY", "~/.aws/login/cache"),
    ]
    profiles = _flag(arguments, "--profile") or _values("AWS_PROFILE", "AWS_DEFAULT_PROFILE") or ["default"]
    return Inputs(("AWS_*", "BOTO_CONFIG"), files, complete=not _has_credential_process(settings, profiles))


def _has_credential_process(files: Sequence[str], profiles: Sequence[str]) -> bool:
    """Whether one of these profiles, or a source_profile behind it, has one. True if that cannot be told."""
    settings = configparser.RawConfigParser(strict=False)
    try:
        for file in files:
            settings.read_string(_text(file))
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


def _gke(arguments: Sequence[str]) -> Inputs:
    """cloud-provider-gcp's cmd/gke-gcloud-auth-plugin, and the config.py and properties.py of the gcloud it runs."""
    folder = _path("CLOUDSDK_CONFIG", "~/.config/gcloud")
    active_config = os.path.join(folder, "active_config")
    active = os.environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME") or _text(active_config).strip() or "default"
    settings = [os.path.join(folder, "configurations", f"config_{active}")]
    if gcloud := shutil.which("gcloud"):
        settings.append(str(Path(gcloud).resolve().parent.parent / "properties"))
    keys = [
        *_named_in(settings),
        *_values("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"),
        *_values("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "CLOUDSDK_AUTH_AUTHORIZATION_TOKEN_FILE"),
        os.path.join(folder, "application_default_credentials.json"),
        "~/.config/gcloud/application_default_credentials.json",  # Go's library does not read CLOUDSDK_CONFIG.
    ]
    files = [active_config, os.path.join(folder, "credentials.db"), *settings, *keys]
    # The plugin serves a token of its own from beside the kubeconfig, until the current context changes.
    kubeconfigs = list(filter(None, _path("KUBECONFIG", "~/.kube/config").split(os.pathsep)))
    caches = [os.path.join(os.path.dirname(file), "gke_gcloud_auth_plugin_cache") for file in kubeconfigs]
    files += caches
    if any(os.path.exists(os.path.expanduser(cache)) for cache in caches):
        files += kubeconfigs
    federated = any('"credential_source"' in _text(key) for key in keys)
    variables = ("CLOUDSDK_*", "GOOGLE_APPLICATION_CREDENTIALS", "GCE_METADATA_*", "GKE_AUTH_PLUGIN_*", "KUBECONFIG")
    return Inputs(variables, files, complete=not federated)


def _azure(arguments: Sequence[str]) -> Inputs:
    """Azure/kubelogin's pkg/internal/env and token/options.go. Two of its login methods run az and azd."""
    az, azd = _path("AZURE_CONFIG_DIR", "~/.azure"), _path("AZD_CONFIG_DIR", "~/.azd")
    # Only the login record: KUBECACHEDIR holds kubectl's own caches too.
    records = [os.path.join(folder, "auth.json") for folder in _values("KUBECACHEDIR")]
    files = [
        *(_flag(arguments, "--cache-dir", "--token-cache-dir") or ["~/.kube/cache/kubelogin", *records]),
        *_flag(arguments, "--client-certificate", "--federated-token-file"),
        *_values("AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE", "ARM_CLIENT_CERTIFICATE_PATH"),
        *_values("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"),
        *(os.path.join(az, name) for name in ("azureProfile.json", "config", "clouds.config")),
        *(os.path.join(azd, name) for name in ("auth.json", "config.json")),
    ]
    variables = (
        *("AAD_*", "AZURE_*", "ARM_*", "AZD_*", "KUBECACHEDIR"),
        *("AZURESUBSCRIPTION_*", "SYSTEM_ACCESSTOKEN", "SYSTEM_OIDCREQUESTURI", "ACTIONS_ID_TOKEN_REQUEST_*"),
        *("IDENTITY_ENDPOINT", "IDENTITY_HEADER", "IMDS_ENDPOINT", "MSI_ENDPOINT", "MSI_SECRET"),
    )
    return Inputs(variables, files)


def _doctl(arguments: Sequence[str]) -> Inputs:
    """doctl's commands/doit.go and kubernetes.go. It serves a token of its own, from a file named for the cluster."""
    files = [*_flag(arguments, "--config", "-c"), *_values("DIGITALOCEAN_CONFIG")]
    clusters = [word for word in arguments if re.fullmatch("[0-9a-f-]{36}", word)] or arguments[-1:]
    for folder in (_path("XDG_CONFIG_HOME", "~/.config"), "~/Library/Application Support"):
        files.append(f"{folder}/doctl/config.yaml")
        for cluster in clusters:
            files += [f"{folder}/doctl/cache/exec-credential/{cluster}{end}" for end in (".json", "_sso.json")]
    return Inputs(("DIGITALOCEAN_*", "XDG_CONFIG_HOME"), files)


def _oci(arguments: Sequence[str]) -> Inputs:
    """oci-cli's cli_root.py, cli_util.py and cli_constants.py."""
    defaults = [*_flag(arguments, "--cli-rc-file", "--defaults-file"), "~/.oci/oci_cli_rc", "~/.oci/cli-defaults"]
    # A resource principal's token and key are each either the value itself or a path.
    paths = [value for name, value in sorted(os.environ.items()) if name.startswith("OCI_") and _is_path(name, value)]
    settings = [*_flag(arguments, "--config-file"), "~/.oci/config", "~/.oraclebmc/config", *defaults, *paths]
    settings += _named_in(settings)  # The defaults may name another config file, and that names the key.
    return Inputs(("OCI_*",), [*settings, *_named_in(settings)])


def _is_path(variable: str, value: str) -> bool:
    return variable.endswith(("_FILE", "_TOKEN_PATH")) or os.path.isfile(value)


# By program: the subcommand that prints a credential, and what it reads.
_PLUGINS: dict[str, tuple[str, Callable[[Sequence[str]], Inputs]]] = {
    "aws": ("get-token", _aws),
    "gke-gcloud-auth-plugin": ("", _gke),
    "kubelogin": ("get-token", _azure),
    "doctl": ("exec-credential", _doctl),
    "oci": ("generate-token", _oci),
}


def _path(variable: str, default: str) -> str:
    return os.path.expandvars(os.environ.get(variable) or default)


def _values(*variables: str) -> list[str]:
    return [os.environ[name] for name in variables if os.environ.get(name)]


def _flag(arguments: Sequence[str], *names: str) -> list[str]:
    values = []
    for word, following in pairwise([*arguments, ""]):
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else following)
        elif word[:2] in names:
            values.append(word[2:])
    return values


def _named_in(files: Sequence[str]) -> list[str]:
    return [path for file in files for path in _FILE_SETTING.findall(_text(file))]


def _text(file: str) -> str:
    path = os.path.expanduser(file)
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    return Path(path).read_text(errors="replace")
