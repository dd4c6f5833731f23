"""Find and remove the throw-away pods that dead clients left."""

from collections.abc import Iterator

from kubectl_secure.access.identity import owner_mark
from kubectl_secure.cluster.client import Client, Object, api_path
from kubectl_secure.policy import lifetime
from kubectl_secure.policy.pods import dig


def find_remains(client: Client, namespace: str | None, *, all_users: bool) -> Iterator[Object]:
    """Chosen by annotation, since the user may have replaced our labels. A `--keep` pod never gets it."""
    mine = None if all_users else owner_mark(client)
    for pod in client.items(api_path("pods", namespace)):
        owner = dig(pod, "metadata", "annotations", lifetime.OWNER)
        if owner and mine in (None, owner) and not dig(pod, "metadata", "deletionTimestamp"):
            yield pod | {"kind": "Pod"}


def remove_remains(client: Client, pod: Object) -> bool:
    """False when the pod has gone, or another has taken its name, since it was listed."""
    metadata = pod["metadata"]
    grace = 0 if lifetime.has_ended(pod) else None
    return client.delete(api_path("pods", metadata["namespace"], metadata["name"]), metadata["uid"], grace)
