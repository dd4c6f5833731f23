"""A workstation whose kubeconfig logs in to a stand-in for Dex, which is its API server too."""

import contextlib
import json
import tempfile
import threading

import pytest
import yaml

from kubectl_secure.api.expiry import jwt_claims
from tests.harness.cluster import kubeconfig
from tests.harness.cluster.workstation import MEMORY
from tests.harness.connection.servers import serving
from tests.harness.credentials.auth_commands import V1BETA1, entries
from tests.harness.credentials.oidc_stand_in import LikeDex
from tests.harness.services.oidc import Person

NO_KEYRING = {"DBUS_SESSION_BUS_ADDRESS": None}


class OidcUser:
    def __init__(self, workstation, dex: LikeDex) -> None:
        self.workstation, self.dex, self.file = workstation, dex, workstation.home / "kubeconfig"
        self.browser = Person(workstation.home, dex.ca_file, "anyone").program
        workstation.env |= {"KUBECONFIG": str(self.file), "BROWSER": str(self.browser), "DISPLAY": ":0"}
        self.flags = [f"--oidc-issuer-url={dex.issuer}", "--oidc-client-id=kubernetes", "--listen-address=127.0.0.1:0"]
        self.flags += [f"--certificate-authority={dex.ca_file}", "--oidc-extra-scope=email"]

    def write_users(self, user: dict, **others: dict) -> None:
        kubeconfig.write(self.file, {"server": self.dex.issuer, "certificate-authority": str(self.dex.ca_file)}, user)
        document = yaml.safe_load(self.file.read_text())
        document["users"] += [{"name": name, "user": fields} for name, fields in others.items()]
        self.file.write_text(yaml.safe_dump(document))

    def entry(self, command: str, *more: str) -> dict:
        program, *words = command.split()
        return {"exec": {"apiVersion": V1BETA1, "command": program, "args": [*words, *self.flags, *more]}}

    def provider_entry(self, person: str, *scopes: str) -> dict:
        tokens = self.dex.grant(person, ["openid", *scopes])
        config = {"idp-issuer-url": self.dex.issuer, "client-id": "kubernetes"}
        config |= {"id-token": tokens["id_token"], "refresh-token": tokens["refresh_token"]}
        return {
            "auth-provider": {"name": "oidc", "config": config | {"idp-certificate-authority": str(self.dex.ca_file)}}
        }

    def call(self, *more: str, user: str = "test", env=None):
        return self.workstation(*entries(self.file)[user]["exec"]["args"], *more, env=env)

    def claims(self, *more: str, **options) -> dict:
        done = self.call(*more, **options)
        assert done.returncode == 0, done.stderr
        return jwt_claims(json.loads(done.stdout)["status"]["token"])

    def refresh_token(self) -> str:
        return entries(self.file)["test"]["auth-provider"]["config"]["refresh-token"]

    def people(self) -> list[str]:
        return sorted(person for person, _ in self.dex.sessions.values())


@pytest.fixture
def dex(tmp_path):
    with serving(LikeDex(tmp_path)) as provider:
        yield provider


@pytest.fixture
def oidc_user(workstation, dex):
    oidc_user = OidcUser(workstation, dex)
    oidc_user.write_users(oidc_user.entry("kubectl-secure credential oidc"))
    return oidc_user


@pytest.fixture
def ssh():
    """The variables of a caller with no keyring, and with another folder in memory."""
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        yield NO_KEYRING | {"XDG_RUNTIME_DIR": folder}


@contextlib.contextmanager
def stalled(dex, path):
    """Requests for the path get no answer until the end. Gives an event that is set by the first."""
    asked, released, answer = threading.Event(), threading.Event(), dex.answer

    def stall(seen, form):
        if seen == path:
            asked.set()
            released.wait(60)
        return answer(seen, form)

    dex.answer = stall
    try:
        yield asked
    finally:
        released.set()
        dex.answer = answer
