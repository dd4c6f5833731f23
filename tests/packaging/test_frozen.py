"""The release archive. One test uses it, because each worker would otherwise build its own."""

import hashlib
import re
import shutil
import ssl
import sys
import tarfile
from pathlib import Path

import yaml

from kubectl_secure import __version__
from kubectl_secure.api import tls
from kubectl_secure.cli.root import COMMANDS
from tests.harness.connection.pki import Authority
from tests.packaging.installed import (
    ROOT,
    assert_shell_works,
    old_authority,
    run,
    token,
    use,
    without_python,
    wrapped_plugin,
)

BASE_URL = "https://releases.invalid/kubectl-secure"
DEPLOYMENT = b"""
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
"""


def test_the_archive_installs_and_works_with_no_python(namespace, keyring, tmp_path):
    archive = Path(run(sys.executable, ROOT / "packaging/build.py", BASE_URL, "--output", tmp_path).strip())
    with tarfile.open(archive) as tar:
        assert all(member.isfile() or member.isdir() for member in tar)
        assert {"kubectl-secure/kubectl-secure", "kubectl-secure/LICENSE"} < set(tar.getnames())
    download = krew_download(tmp_path / "secure.yaml")
    assert download["uri"] == f"{BASE_URL}/{archive.name}"
    assert download["sha256"] == hashlib.sha256(archive.read_bytes()).hexdigest()

    run(ROOT / "install.sh", "--archive", archive, env=without_python(tmp_path))
    use(namespace, tmp_path / ".local/bin")
    for command in set(COMMANDS) - {"nomad"}:
        assert namespace.secure(command, "--help").returncode == 0, command
    assert "shell" in run(tmp_path / ".local/bin/kubectl_complete-secure", "sh", env=namespace.env)
    with old_authority(namespace, in_kubeconfig=False) as env:
        assert_shell_works(namespace, env)
    checked = namespace.secure("check", "--offline", "-f", "-", input=DEPLOYMENT)
    assert (checked.returncode, b"runAsNonRoot" in checked.stdout) == (77, True), checked.stderr

    login = ("cache", "--ttl=1h", "--token-cache-storage=keyring", "--", wrapped_plugin(namespace))
    assert token(namespace, *login, env=keyring.env) == token(namespace, *login, env=keyring.env) == "wrapped"
    assert not re.search("LD_LIBRARY_PATH|_PYI_|kubectl-secure/release", (namespace.home / "seen").read_text())
    for remembered in namespace.runtime.iterdir():
        shutil.rmtree(remembered)
    assert token(namespace, *login, env=keyring.env) == "wrapped"
    assert ((namespace.home / "runs").read_text(), len(keyring.secrets())) == ("run\n", 1)

    token(namespace, *login, "another", env=keyring.env | {"LD_LIBRARY_PATH": "/the/users"})
    assert re.findall(r"LD_LIBRARY_PATH\w*=\W?(/[\w/:]+)", (namespace.home / "seen").read_text()) == ["/the/users"]


def krew_download(path):
    """The one platform of a manifest that keeps the rules of krew's validation."""
    manifest = yaml.safe_load(path.read_text())
    assert (manifest["apiVersion"], manifest["kind"]) == ("krew.googlecontainertools.github.com/v1alpha2", "Plugin")
    assert manifest["metadata"]["name"] == path.stem
    assert manifest["spec"]["version"] == f"v{__version__}"
    assert re.fullmatch(r".{1,50}", manifest["spec"]["shortDescription"])
    [download] = manifest["spec"]["platforms"]
    assert set(download["selector"]["matchLabels"]) == {"os", "arch"}
    assert re.fullmatch("[0-9a-f]{64}", download["sha256"])
    assert (download["bin"], download["files"]) == ("kubectl-secure", [{"from": "kubectl-secure/*", "to": "."}])
    return download


def test_the_committed_manifest_is_of_this_version_and_names_no_real_host():
    assert krew_download(ROOT / "plugins/secure.yaml")["uri"].startswith(f"{BASE_URL}/")


def test_roots_are_found_where_openssl_does_not_look(monkeypatch, tmp_path):
    (tmp_path / "bundle").write_bytes(Authority().pem)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setattr(tls, "_BUNDLES", (str(tmp_path / "absent"), str(tmp_path / "bundle")))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.trust_system_roots(context)
    assert context.cert_store_stats()["x509"] == 1
