"""Write a kubeconfig with one context."""

import base64
from pathlib import Path

import yaml


def embed(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def write(path: Path, cluster: dict, user: dict, namespace: str | None = None) -> Path:
    """The context, the cluster and the user are all called `test`."""
    context = {"cluster": "test", "user": "test"} | ({"namespace": namespace} if namespace else {})
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": context}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    path.touch(0o600)
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    return path
