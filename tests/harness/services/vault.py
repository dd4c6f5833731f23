"""A real Vault in dev mode, over TLS on loopback, with its Kubernetes secrets engine pointed at the test cluster."""

import contextlib
import secrets
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import requests

from tests.harness.cluster import programs
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.workstation import SETPRIV

VERSION = "1.21.4"


def program() -> Path:
    return programs.from_conda_forge("Vault", VERSION, f"vault={VERSION}") / "vault"


class Vault:
    def __init__(self, folder: Path, port: int) -> None:
        self.address = f"https://127.0.0.1:{port}"
        self.ca_file = folder / "vault-ca.pem"
        self.root_token = secrets.token_hex(16)

    def api(self, method: str, path: str, body: dict | None = None) -> dict:
        """As root. It must succeed."""
        with requests.Session() as session:
            session.trust_env, session.verify = False, str(self.ca_file)
            headers = {"X-Vault-Token": self.root_token}
            response = session.request(method, f"{self.address}/v1/{path}", json=body, headers=headers, timeout=30)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else {}

    def token(self, *paths: str, ttl: str = "2h") -> str:
        """A token that may write to these paths."""
        name = secrets.token_hex(4)
        policy = "\n".join(f'path "{path}" {{ capabilities = ["update"] }}' for path in paths)
        self.api("PUT", f"sys/policies/acl/{name}", {"policy": policy})
        return self.api("POST", "auth/token/create", {"policies": [name], "ttl": ttl})["auth"]["client_token"]

    def is_ready(self) -> bool:
        with contextlib.suppress(OSError, AssertionError):
            return "secret/" in self.api("GET", "sys/mounts")  # The last thing that dev mode sets up.
        return False


@contextlib.contextmanager
def running(folder: Path) -> Iterator[Vault]:
    binary = program()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    vault = Vault(folder, port)
    flags = [f"-dev-listen-address=127.0.0.1:{port}", f"-dev-tls-cert-dir={folder}", "-dev-no-store-token"]
    # The parent-death signal ends it even when pytest is killed.
    command = [*([SETPRIV, "--pdeathsig=KILL"] if SETPRIV else []), binary, "server", "-dev-tls", *flags]
    environment = {"HOME": str(folder), "VAULT_DEV_ROOT_TOKEN_ID": vault.root_token}
    log = folder / "vault.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        wait_until(lambda: process.poll() is not None or vault.is_ready(), 60)
        assert process.poll() is None, log.read_text()
        yield vault
    finally:
        process.kill()
        process.wait()
