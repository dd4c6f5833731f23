"""A real Nomad server on loopback. Never `-dev` or a client: those probe cloud metadata addresses."""

import contextlib
import json
import secrets
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import requests

from tests.harness.cluster import programs
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.workstation import SETPRIV

VERSION = "1.11.3"


def program() -> Path:
    return programs.from_conda_forge("Nomad", VERSION, f"nomad={VERSION}") / "nomad"


class Nomad:
    def __init__(self, port: int) -> None:
        self.address = f"http://127.0.0.1:{port}"
        self.root_token = ""

    def api(self, method: str, path: str, body: dict | None = None):
        """As the management token. It must succeed."""
        with requests.Session() as session:
            session.trust_env = False
            headers = {"X-Nomad-Token": self.root_token}
            response = session.request(method, f"{self.address}/v1/{path}", json=body, headers=headers, timeout=30)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def policy(self, rules: str, name: str = "") -> str:
        name = name or f"p{secrets.token_hex(4)}"
        self.api("PUT", f"acl/policy/{name}", {"Name": name, "Rules": rules})
        return name

    def token(self, *rules: str, **fields) -> str:
        body = {"Type": "client", "Policies": [self.policy(text) for text in rules], **fields}
        return self.api("PUT", "acl/token", body)["SecretID"]

    def is_ready(self) -> bool:
        with contextlib.suppress(OSError, AssertionError):
            return bool(self.api("GET", "status/leader"))
        return False


@contextlib.contextmanager
def running(folder: Path, acl: bool = True) -> Iterator[Nomad]:
    binary = program()
    with contextlib.ExitStack() as stack:
        probes = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in ("http", "rpc", "serf")}
        ports = {name: probe.getsockname()[1] for name, probe in probes.items()}
    config = {
        "data_dir": str(folder / "data"),
        "bind_addr": "127.0.0.1",
        "ports": ports,
        "advertise": {name: f"127.0.0.1:{port}" for name, port in ports.items()},
        "disable_update_check": True,
        "server": {"enabled": True, "bootstrap_expect": 1},
        "client": {"enabled": False},
        "acl": {"enabled": acl, "token_min_expiration_ttl": "1ms"},
        "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
    }
    (folder / "server.json").write_text(json.dumps(config))
    # The parent-death signal ends it even when pytest is killed.
    command = [*([SETPRIV, "--pdeathsig=KILL"] if SETPRIV else []), binary, "agent", f"-config={folder}/server.json"]
    nomad, log = Nomad(ports["http"]), folder / "nomad.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env={"HOME": str(folder)}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: process.poll() is not None or nomad.is_ready(), 60)
        assert process.poll() is None, log.read_text()
        if acl:
            nomad.root_token = nomad.api("PUT", "acl/bootstrap")["SecretID"]
        yield nomad
    finally:
        process.kill()
        process.wait()
