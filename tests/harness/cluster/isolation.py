"""An environment that holds nothing of the developer's: no config, cache, kubeconfig, keyring or proxy."""

import os
import sysconfig
from pathlib import Path

PLUGIN = Path(sysconfig.get_path("scripts"), "kubectl-secure")
XDG_FOLDERS = {"CACHE": ".cache", "CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state"}


def environment(home: Path, kubectl: Path | None = None, kubeconfig: Path | None = None) -> dict[str, str]:
    """Built from nothing, so that a variable which nobody thought of is dropped too."""
    for folder in (home, home / ".run", home / ".bin"):
        folder.mkdir(0o700, exist_ok=True)
    system_config = home / "system.yaml"
    system_config.touch()
    # A link, because kubectl's own folder may hold another kubectl-secure.
    link = home / ".bin/kubectl"
    if kubectl and not link.is_symlink():
        link.symlink_to(kubectl)
    return {
        "HOME": str(home),
        "KUBECTL_SECURE_SYSTEM_CONFIG": str(system_config),
        "LANG": "C.UTF-8",
        "PATH": os.pathsep.join([str(link.parent), str(PLUGIN.parent), os.environ.get("PATH", os.defpath)]),
        "TERM": "xterm",
        "XDG_RUNTIME_DIR": str(home / ".run"),
        **{f"XDG_{kind}_HOME": str(home / folder) for kind, folder in XDG_FOLDERS.items()},
        **({"KUBECONFIG": str(kubeconfig)} if kubeconfig else {}),
    }
