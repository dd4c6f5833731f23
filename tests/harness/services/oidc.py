"""npm's certified oidc-provider, and a person who logs in to it with no browser.

from tests.harness.services.oidc import oidc_provider  # noqa: F401

offline.secure("credential", "oidc", *oidc_provider.flags(), *oidc_provider.person(offline.home, "ada").flags)
"""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
import requests

from tests.harness.cluster import programs
from tests.harness.cluster.waiting import wait_until
from tests.harness.connection.pki import Authority
from tests.harness.services.oidc_person import log_in

VERSION = "8.8.1"
SECRET = "s3cret with:odd+%characters"
"""Of the clients `confidential` and `ci`. The others are `kubernetes`, `browser-only` and `no-refresh`."""


class Person:
    """A program for `--browser-command` that logs in as `name`. With "" it refuses, and with None it does nothing."""

    def __init__(self, folder: Path, ca_file: Path, name: str | None) -> None:
        self.program = folder / f"browser-{name}"
        self.flags = [f"--browser-command={self.program}", "--listen-address=127.0.0.1:0"]
        self._log = self.program.with_suffix(".log")
        self._log.touch()
        command = shlex.join(
            [sys.executable, str(Path(__file__).with_name("oidc_person.py")), str(ca_file), name or ""]
        )
        lines = ["#!/bin/sh", f'echo "$1" >> {shlex.quote(str(self._log))}', "echo noise; echo noise >&2"]
        self.program.write_text("\n".join([*lines, "" if name is None else f'exec {command} "$1"', ""]))
        self.program.chmod(0o755)

    @property
    def tabs(self) -> list[str]:
        return self._log.read_text().split()


class OidcProvider:
    def __init__(self, folder: Path) -> None:
        modules, authority = _install(), Authority()
        self.ca_file = folder / "oidc-ca.pem"
        self.ca_file.write_bytes(authority.pem)
        (folder / "oidc.pem").write_bytes(b"".join(authority.issue("provider")))
        log = folder / "oidc.log"
        with log.open("wb") as output:
            command = ["node", Path(__file__).with_name("oidc_server.mjs"), modules, folder / "oidc.pem"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)

        def started() -> re.Match[str] | None:
            assert self._process.poll() is None, log.read_text()
            return re.search(r"^issuer (\S+)\n", log.read_text(), re.MULTILINE)

        self.issuer = wait_until(started)[1]

    def flags(self, client: str = "kubernetes") -> list[str]:
        return [
            f"--oidc-issuer-url={self.issuer}",
            f"--oidc-client-id={client}",
            f"--certificate-authority={self.ca_file}",
        ]

    @property
    def api_flags(self) -> list[str]:
        """For `make_cluster`. Ada is then `oidc:ada`, and with the scope `groups` she is in `oidc:developers`."""
        flags = {
            "issuer-url": self.issuer,
            "client-id": "kubernetes",
            "ca-file": self.ca_file,
            "groups-claim": "groups",
        }
        flags |= {"username-prefix": "oidc:", "groups-prefix": "oidc:"}
        return [f"--oidc-{name}={value}" for name, value in flags.items()]

    def person(self, folder: Path, name: str | None = "ada") -> Person:
        return Person(folder, self.ca_file, name)

    def log_in(self, url: str, name: str = "ada", *, come_back: bool = True) -> requests.Response:
        """Finish the login at a URL that the plugin has shown. See `oidc_person.log_in`."""
        return log_in(str(self.ca_file), name, url, come_back=come_back)

    def events(self) -> list[str]:
        """Since it started: each token request's grant type, or its error, and each `revocation`."""
        with requests.Session() as session:
            session.trust_env = False
            return session.get(f"{self.issuer}/events", verify=str(self.ca_file), timeout=10).json()

    def close(self) -> None:
        self._process.stdin.close()
        self._process.wait(10)


@pytest.fixture(scope="session")
def oidc_provider(tmp_path_factory: pytest.TempPathFactory) -> Iterator[OidcProvider]:
    with contextlib.closing(OidcProvider(tmp_path_factory.mktemp("oidc"))) as provider:
        yield provider


def _install() -> Path:
    def fetch(target: Path) -> None:
        target.mkdir()
        options = ("--prefix", target, "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund")
        programs.run("npm", "install", *options, f"oidc-provider@{VERSION}")

    # The harness turns this into a skip, or under CI=true into a failure.
    if not (shutil.which("node") and shutil.which("npm")):
        raise programs.NoCluster("Node.js 18 or later and npm are needed to run the OpenID provider")
    return programs.cached(f"oidc-provider-{VERSION}", fetch)
