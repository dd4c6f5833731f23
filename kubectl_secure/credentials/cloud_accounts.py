"""Where the cloud CLIs note which account is active. Switching account changes no argument and no variable."""

import glob
import hashlib
import os


def _path(variable: str, default: str, *more: str) -> str:
    return os.path.join(os.path.expanduser(os.environ.get(variable) or default), *more)


def account_files() -> list[str]:
    """Folders are listed too, so that a file which appears in one is noticed."""
    gcloud = _path("CLOUDSDK_CONFIG", "~/.config/gcloud")
    folders = [os.path.join(gcloud, "configurations"), os.path.expanduser("~/.aws/sso/cache")]
    return [
        _path("AWS_CONFIG_FILE", "~/.aws/config"),
        _path("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        os.path.join(gcloud, "active_config"),
        os.path.join(gcloud, "application_default_credentials.json"),
        _path("AZURE_CONFIG_DIR", "~/.azure", "azureProfile.json"),
        _path("XDG_CONFIG_HOME", "~/.config", "doctl", "config.yaml"),
        _path("OCI_CLI_CONFIG_FILE", "~/.oci/config"),
        *folders,
        *(path for folder in folders for path in sorted(glob.glob(os.path.join(glob.escape(folder), "*")))),
    ]


def active_accounts() -> str:
    """A digest of those files. By content, so that switching back finds the earlier credential."""
    total = hashlib.sha256()
    for path in account_files():
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                total.update(os.fsencode(path) + hashlib.sha256(file.read()).digest())
    return total.hexdigest()
