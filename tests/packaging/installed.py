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

from tests.cluster import kubeconfig
from tests.cluster.proxy import Relay
from tests.cluster.space import Space
from tests.connection.pki import Authority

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


def use(space: Space, folder: Path) -> None:
    """Leaves only kubectl and that folder on PATH."""
    space.env["PATH"] = os.pathsep.join([str(space.home / ".bin"), str(folder)])


def wrapped_plugin(space: Space) -> Path:
    """It leaves its environment in `seen`, and a line for each run in `runs`."""
    plugin = space.home / "plugin"
    plugin.write_text(_PLUGIN)
    plugin.chmod(0o755)
    return plugin


def token(space: Space, *arguments: str | Path, env: dict | None = None) -> str:
    done = space.secure("credential", *arguments, env=env)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)["status"]["token"]


def assert_shell_works(space: Space, env: dict) -> None:
    done = space.secure("shell", "--", "sh", "-c", "cat; exit 3", input=b"hello", env=env)
    assert (done.returncode, done.stdout) == (3, b"hello"), done.stderr
    assert b"Warning:" not in done.stderr


class _OldFront(Relay):
    def __init__(self, space: Space, authority: Authority) -> None:
        self._client_tls = authority.server_context(space.home)
        self._server_tls = ssl.create_default_context(cafile=space.cluster.ca_file)
        super().__init__(space.cluster)


@contextlib.contextmanager
def old_authority(space: Space, *, in_kubeconfig: bool = True) -> Iterator[dict]:
    """The variables that lead to the cluster under a CA which kubectl accepts and strict X.509 checking refuses."""
    authority = Authority()
    with _OldFront(space, authority) as front:
        strict = ssl.create_default_context(cadata=authority.pem.decode())
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        with socket.create_connection(("127.0.0.1", front.port)) as plain, pytest.raises(ssl.SSLCertVerificationError):
            strict.wrap_socket(plain, server_hostname="127.0.0.1")
        cluster, env = {"server": front.url}, {"KUBECONFIG": space.home / "old-authority"}
        if in_kubeconfig:
            cluster["certificate-authority-data"] = b64encode(authority.pem).decode()
        else:
            env["SSL_CERT_FILE"] = space.home / "roots.pem"
            env["SSL_CERT_FILE"].write_bytes(authority.pem)
        kubeconfig.write(env["KUBECONFIG"], cluster, {"token": space.token}, space.name)
        yield env
