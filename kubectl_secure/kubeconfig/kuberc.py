"""kuberc's credential plugin policy. A kubeconfig can name any program, and this policy limits which may run."""

import os
from pathlib import Path

from kubectl_secure.kubeconfig.load import Entry, read_if_present
from kubectl_secure.yamltext.settings import read_settings


def permitted_command(command: str, kuberc: str | None = None) -> str:
    """What to launch for `command`, or a UsageError if the policy forbids it. `kuberc` is the flag's value.

    Under an allowlist the answer is the path that was checked, so that PATH is not searched a second time.
    """
    preferences = _load(kuberc)
    policy = preferences.text("credentialPluginPolicy") or "AllowAll"
    if policy not in ("AllowAll", "DenyAll", "Allowlist"):
        raise preferences.fault(f"credentialPluginPolicy must be AllowAll, DenyAll or Allowlist, not {policy!r}")
    if policy != "Allowlist" and preferences.fields.get("credentialPluginAllowlist") is not None:
        raise preferences.fault("credentialPluginAllowlist needs credentialPluginPolicy: Allowlist")
    if policy == "AllowAll":
        return command
    if policy == "DenyAll":
        raise preferences.fault(f"credential plugin {command!r} is not allowed: credentialPluginPolicy is DenyAll")

    from shutil import which

    # As in client-go: no globs, no following of symbolic links, and no look at the arguments.
    allowed = _allowlist(preferences)
    resolved = which(command)
    if command in allowed:
        return resolved or command
    if resolved and any(resolved in (entry, which(entry)) for entry in allowed):
        return resolved
    raise preferences.fault(
        f"credential plugin {command!r} is not in credentialPluginAllowlist", "If you trust it, add it to that list."
    )


def kuberc_path(flag: str | None = None) -> Path:
    return Path(flag or os.environ.get("KUBERC") or os.path.expanduser("~/.kube/kuberc"))


def _load(flag: str | None) -> Entry:
    variable = os.environ.get("KUBERC")
    if not flag and (variable == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false"):
        return Entry("kuberc")
    file = kuberc_path(flag)
    # A file that the user named must exist.
    settings = read_settings(file) if flag or variable else read_if_present(file)
    return Entry("kuberc", file=file, fields=settings or {})


def _allowlist(preferences: Entry) -> list[str]:
    commands = []
    for item in preferences.children("credentialPluginAllowlist"):
        # kubectl 1.35 called the field `name`.
        spellings = {item.text("command"), item.text("name")} - {""}
        if len(spellings) != 1:
            raise item.fault("each item of credentialPluginAllowlist needs one command")
        command = spellings.pop()
        if command != os.path.normpath(command):
            raise item.fault(f"write {command!r} in credentialPluginAllowlist as {os.path.normpath(command)!r}")
        commands.append(command)
    if not commands:
        raise preferences.fault("credentialPluginPolicy is Allowlist, but credentialPluginAllowlist is empty")
    return commands
