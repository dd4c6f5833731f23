"""Install the plugin, and use the installed copy in place of the checkout's."""

import contextlib
import json
import os
import shutil
import socket
import ssl
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.harness.cluster import kubeconfig
from tests.harness.cluster.namespace import Namespace
from tests.harness.cluster.proxy import Relay
from tests.harness.connection.pki import Authority

ROOT = Path(__file__).parents[2]
# Everything that install.sh and the completer may count on. Python is not among it.
_TOOLS = "cat chmod dirname gzip ln mkdir mktemp mv readlink rm rmdir sha256sum shasum tar tr"
_PLUGIN = """#!/bin/sh
export -p >"$HOME/seen"
echo run >>"$HOME/runs"
echo '{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1beta1",
       "status": {"token": "wrapped", "expirationTimestamp": "2099-01-01T00:00:00Z"}}'
"""


def run(*command: str | Path, code: int = 0, **options) -> str:
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stderr if code else done.stdout


def without_python(folder: Path) -> dict[str, str]:
    tools = folder / "tools"
    tools.mkdir()
    for path in filter(None, map(shutil.which, _TOOLS.split())):
        (tools / Path(path).name).symlink_to(path)
    return {"HOME": str(folder), "PATH": str(tools)}


def use(namespace: Namespace, folder: Path) -> None:
    """Leaves only kubectl and that folder on PATH."""
    namespace.env["PATH"] = os.pathsep.join([str(namespace.home / ".bin"), str(folder)])


def wrapped_plugin(namespace: Namespace) -> Path:
    """It leaves its environment in `seen`, and a line for each run in `runs`."""
    plugin = namespace.home / "plugin"
    plugin.write_text(_PLUGIN)
    plugin.chmod(0o755)
    return plugin


def token(namespace: Namespace, *arguments: str | Path, env: dict | None = None) -> str:
    done = namespace.secure("credential", *arguments, env=env)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)["status"]["token"]


def assert_shell_works(namespace: Namespace, env: dict) -> None:
    done = namespace.secure("shell", "--", "sh", "-c", "cat; exit 3", input=b"hello", env=env)
    assert (done.returncode, done.stdout) == (3, b"hello"), done.stderr
    assert b"Warning:" not in done.stderr


class _OldFront(Relay):
    def __init__(self, namespace: Namespace, authority: Authority) -> None:
        self._client_tls = authority.server_context(namespace.home)
        self._server_tls = ssl.create_default_context(cafile=namespace.cluster.ca_file)
        super().__init__(namespace.cluster)


@contextlib.contextmanager
def old_authority(namespace: Namespace, *, in_kubeconfig: bool = True) -> Iterator[dict]:
    """The variables that lead to the cluster under a CA which kubectl accepts and strict X.509 checking refuses."""
    authority = Authority()
    with _OldFront(namespace, authority) as front:
        strict = ssl.create_default_context(cadata=authority.pem.decode())
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        with socket.create_connection(("127.0.0.1", front.port)) as plain, pytest.raises(ssl.SSLCertVerificationError):
            strict.wrap_socket(plain, server_hostname="127.0.0.1")
        cluster, env = {"server": front.url}, {"KUBECONFIG": namespace.home / "old-authority"}
        if in_kubeconfig:
            cluster["certificate-authority-data"] = b64encode(authority.pem).decode()
        else:
            env["SSL_CERT_FILE"] = namespace.home / "roots.pem"
            env["SSL_CERT_FILE"].write_bytes(authority.pem)
        kubeconfig.write(env["KUBECONFIG"], cluster, {"token": namespace.token}, namespace.name)
        yield env
