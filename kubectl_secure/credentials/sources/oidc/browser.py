"""Start a browser that shares nothing with us. The standard library's `webbrowser` hands it our stdout."""

import contextlib
import os
import shutil
import sys

from kubectl_secure.credentials import fast_path
from kubectl_secure.credentials.sources.oidc.settings import OidcSettings
from kubectl_secure.errors import UsageError
from kubectl_secure.exec_credential import EXEC_INFO
from kubectl_secure.kubeconfig.kuberc import permitted_command
from kubectl_secure.terminal.console import console


def has_display() -> bool:
    """Whether a browser that is started here would open in front of the user."""
    if any(os.environ.get(name) for name in ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY")):
        return False
    local = ("DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME")
    return sys.platform == "darwin" or any(os.environ.get(name) for name in local)


class Browser:
    """Making one raises if kuberc forbids `--browser-command`, so that no login is begun."""

    def __init__(self, settings: OidcSettings) -> None:
        self._secret_variables = (settings.client_secret.variable, settings.subject_token.variable)
        self._program: str | None = None
        if settings.login.open_browser and settings.login.browser_command:
            self._program = permitted_command(settings.login.browser_command)
        elif settings.login.open_browser:
            self._program = _from_browser_variable() or _system_opener()

    def open(self, url: str) -> None:
        if not self._program:
            return
        import subprocess

        try:
            # kubectl reads our stdout to its end, and Ctrl-C is not meant for the browser.
            subprocess.Popen(
                [self._program, url],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=self._environment(),
                start_new_session=True,
            )
        except OSError as error:
            console.warn(f"cannot start {self._program} ({error.strerror}), so open the address yourself")

    def _environment(self) -> dict[str, str]:
        # xdg-open would run a BROWSER that kuberc has just ruled out.
        private = (EXEC_INFO, fast_path.LOCKS_HELD, fast_path.REJECTED, "BROWSER", *self._secret_variables)
        return {name: value for name, value in os.environ.items() if name not in private}


def _from_browser_variable() -> str | None:
    """A kubeconfig can set BROWSER as easily as it can give a flag, so kuberc's allowlist applies here too."""
    for program in filter(shutil.which, os.environ.get("BROWSER", "").split(os.pathsep)):
        with contextlib.suppress(UsageError):
            return permitted_command(program)
    return None


def _system_opener() -> str | None:
    if not has_display():
        return None
    openers = ["open"] if sys.platform == "darwin" else ["wslview", "xdg-open", "x-www-browser"]
    for opener in openers:
        path = shutil.which(opener)
        if path:
            return path
    return None
