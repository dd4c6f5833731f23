import os

import pytest

from kubectl_secure.kubeconfig import resolve
from tests.harness.connection.pki import Authority
from tests.harness.connection.servers import Recorder, serving


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test here may see the kubeconfig, kuberc, proxy or service account of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(
            ("KUBERNETES_", "KUBECONFIG", "KUBERC", "KUBECTL_KUBERC", "KUBECTL_PATH", "POD_NAMESPACE")
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(resolve, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pod(monkeypatch):
    """Makes this process look like a pod's."""

    def enter(host="127.0.0.1", port=1, token="pod-token", authority=b"", namespace="pod-space"):
        folder = resolve.SERVICE_ACCOUNT
        folder.mkdir()
        (folder / "token").write_text(token)
        (folder / "namespace").write_text(namespace + "\n")
        if authority:
            (folder / "ca.crt").write_bytes(authority)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))

    return enter


@pytest.fixture(scope="session")
def authority():
    return Authority()


@pytest.fixture
def recorder(authority, tmp_path):
    with serving(Recorder(authority.server_context(tmp_path))) as server:
        yield server
