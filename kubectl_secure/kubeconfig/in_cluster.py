"""What a pod knows about the cluster it runs in (client-go, rest.InClusterConfig)."""

import os
from pathlib import Path

from kubectl_secure.kubeconfig.load import Entry

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def possible() -> bool:
    announced = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(announced) and os.path.isfile(token_file())


def token_file() -> str:
    return str(SERVICE_ACCOUNT / "token")


def cluster() -> Entry:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    fields = {"server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"}
    if os.path.exists(authority := SERVICE_ACCOUNT / "ca.crt"):
        fields["certificate-authority"] = str(authority)
    return Entry("cluster", "in-cluster", fields=fields)


def namespace() -> str:
    """Empty outside a pod."""
    if not possible():
        return ""
    try:
        return os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text("utf-8", "replace").strip()
    except OSError:
        return ""
