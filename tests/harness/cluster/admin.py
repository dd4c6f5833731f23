"""A running cluster, as its administrator sees it."""

import base64
import json
import subprocess
from pathlib import Path

import requests
import yaml

from tests.harness.cluster import isolation


class NeedsLocalNode(Exception):
    """Asked of a cluster that the harness did not start. The test is skipped."""


class Cluster:
    """Needs only a folder with admin.conf and the files of `unpack`, so any process can make one."""

    def __init__(self, folder: str | Path, kubectl_path: str | Path, local: bool = True) -> None:
        self.folder = Path(folder)
        self.kubectl_path = Path(kubectl_path)
        self.local = local
        self.admin_kubeconfig = self.folder / "admin.conf"
        self.ca_file = self.folder / "ca.crt"
        document = yaml.safe_load(self.admin_kubeconfig.read_text())
        self.connection: dict = document["clusters"][0]["cluster"]
        self.server: str = self.connection["server"]
        self._token = document["users"][0]["user"].get("token")
        self._env = isolation.environment(self.folder / "admin-home", self.kubectl_path, self.admin_kubeconfig)
        self._admin, self._others = self._session(), self._session()
        if not self._token:
            self._admin.cert = (str(self.folder / "admin.crt"), str(self.folder / "admin.key"))

    @staticmethod
    def unpack(kubeconfig: Path) -> None:
        """Write a flattened kubeconfig's certificates beside it."""
        document = yaml.safe_load(kubeconfig.read_text())
        fields = document["clusters"][0]["cluster"] | document["users"][0]["user"]
        for name, field in (
            ("ca.crt", "certificate-authority-data"),
            ("admin.crt", "client-certificate-data"),
            ("admin.key", "client-key-data"),
        ):
            kubeconfig.with_name(name).write_bytes(base64.b64decode(fields.get(field, "")))

    @property
    def directory(self) -> Path:
        """A folder that the node sees at the same path. It holds admin.conf, dev.conf and the certificates."""
        if not self.local:
            raise NeedsLocalNode("this test needs the files of a node on this machine")
        return self.folder

    @property
    def node_name(self) -> str:
        return self.api("GET", "/api/v1/nodes")["items"][0]["metadata"]["name"]

    @property
    def has_psp(self) -> bool:
        return self.request("GET", "/apis/policy/v1beta1/podsecuritypolicies").ok

    def kubectl(self, *args: str | Path, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess:
        return run_kubectl([self.kubectl_path, *args], self._env, input, check)

    def apply(self, *objects: dict, namespace: str | None = None) -> list[dict]:
        """Create or update the objects, and return them as stored."""
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        scope = [f"--namespace={namespace}"] if namespace else []
        done = self.kubectl("apply", *scope, "--server-side", "--force-conflicts", "-f-", "-ojson", input=manifest)
        stored = json.loads(done.stdout)
        return stored["items"] if stored["kind"] == "List" else [stored]

    def request(self, method: str, path: str, body: dict | None = None, token: str | None = None) -> requests.Response:
        """One request, as admin or as the token's owner. It takes milliseconds, where kubectl takes a hundred."""
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        if token or self._token:
            headers["Authorization"] = f"Bearer {token or self._token}"
        session = self._others if token else self._admin
        return session.request(method, self.server + path, json=body, headers=headers, timeout=30)

    def api(self, method: str, path: str, body: dict | None = None, token: str | None = None) -> dict:
        """Like `request`, but it must succeed."""
        response = self.request(method, path, body, token)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def close(self) -> None:
        self._admin.close()
        self._others.close()

    def _session(self) -> requests.Session:
        session = requests.Session()
        session.trust_env = False
        session.verify = str(self.ca_file)
        return session


def run_kubectl(command: list, env: dict[str, str], input: str | None, check: bool) -> subprocess.CompletedProcess:
    done = subprocess.run(command, env=env, input=input or "", capture_output=True, text=True, timeout=120)
    assert not (check and done.returncode), f"kubectl {' '.join(map(str, command[1:]))}: {done.stderr}"
    return done
