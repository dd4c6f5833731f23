"""Write kubeconfigs and plugins into the working directory, and make requests as the product does."""

import json
import sys
from base64 import b64encode, urlsafe_b64encode
from http.client import HTTPConnection
from pathlib import Path

from kubectl_secure.api.authentication import Authenticator
from kubectl_secure.api.dialer import Dialer
from kubectl_secure.exec_credential import V1
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import resolve

NOWHERE = "https://127.0.0.1:1"  # For tests that resolve and never connect.


def embedded(data):
    return b64encode(data).decode()


def key_pair(certificate, key):
    return {"client-certificate-data": embedded(certificate), "client-key-data": embedded(key)}


def write_kubeconfig(cluster=None, user=None, context=None, path="config"):
    path = Path(path).absolute()
    path.parent.mkdir(exist_ok=True)
    document = {
        "current-context": "here",
        "clusters": [{"name": "c", "cluster": {"server": NOWHERE, **(cluster or {})}}],
        "users": [{"name": "u", "user": user or {}}],
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u", **(context or {})}}],
    }
    path.write_text(json.dumps(document))
    return str(path)


def bearer(token):
    return [("Authorization", f"Bearer {token}")]


def id_token(expires):
    return "e30." + urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode().rstrip("=") + ".c2ln"


def oidc_user(token, **config):
    return {"auth-provider": {"name": "oidc", "config": {"id-token": token, **config}}}


def write_kuberc(policy, allowlist=None, path=".kube/kuberc"):
    Path(path).parent.mkdir(exist_ok=True)
    preferences = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    preferences |= {"credentialPluginPolicy": policy, "credentialPluginAllowlist": allowlist}
    Path(path).write_text(json.dumps(preferences))


class Client:
    """Resolves flags and connects as the product does, with no retries and no pool."""

    def __init__(self, **flags):
        self.target = resolve(GlobalFlags(**flags))
        self.authenticator = Authenticator(self.target)
        self.dialer = Dialer(self.target, self.authenticator)

    @classmethod
    def of(cls, cluster=None, user=None, **flags):
        return cls(kubeconfig=write_kubeconfig(cluster, user), **flags)

    def request(self, method="GET", path="/version", body=b""):
        headers = [*self.authenticator.headers(), ("Content-Type", "application/json"), ("Content-Length", len(body))]
        connection = HTTPConnection(self.target.host, self.target.port)
        connection.sock = self.dialer.connect(10)
        try:
            connection.putrequest(method, self.target.path_prefix + path)
            for header in headers:
                connection.putheader(*header)
            connection.endheaders(body)
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()


class Plugin:
    """A credential plugin that prints what it was last told to, and logs each run."""

    def __init__(self, path="plugin", before="", **status):
        self.path = Path(path).absolute()
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_text(
            f"#!{sys.executable} -S\n"
            "import json, os, sys, time\n"
            "run = {'arguments': sys.argv[1:], 'tty': os.isatty(0), 'extra': os.environ.get('EXTRA'),\n"
            "       'info': json.loads(os.environ['KUBERNETES_EXEC_INFO'])}\n"
            "with open(__file__ + '.log', 'a') as log: print(json.dumps(run), file=log)\n"
            f"{before}\n"
            "print(open(__file__ + '.out').read())\n"
        )
        self.path.chmod(0o755)
        Path(f"{self.path}.log").write_text("")
        self.answer(**status)

    def answer(self, version=V1, **status):
        self.print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))

    def print(self, text):
        Path(f"{self.path}.out").write_text(text)

    def user(self, **stanza):
        return {"exec": {"apiVersion": V1, "command": str(self.path), "interactiveMode": "Never", **stanza}}

    @property
    def runs(self):
        return [json.loads(line) for line in Path(f"{self.path}.log").read_text().splitlines()]
