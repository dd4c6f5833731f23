"""Find and remove the throw-away pods that dead clients left."""

from collections.abc import Iterator

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec import lifetime
from kubectl_secure.rbac.identity import owner_mark
from kubectl_secure.session.creation import object_path


def find_remains(client: Client, namespace: str | None, *, all_users: bool) -> Iterator[tuple[Object, bool]]:
    """Each pod or Job, and whether it has ended. A Job stands for its pod.

    They are chosen by annotation, since the user may have replaced our labels. A `--keep` pod never gets it.
    """
    mine = None if all_users else owner_mark(client)

    def ours(item: Object) -> bool:
        owner = dig(item, "metadata", "annotations", lifetime.OWNER)
        return bool(owner) and mine in (None, owner) and not dig(item, "metadata", "deletionTimestamp")

    pods = list(filter(ours, client.items(api_path("pods", namespace))))
    jobs = {
        job["metadata"]["uid"]: job
        for job in client.visible_items(api_path("jobs", namespace, api="batch/v1"))
        if ours(job)
    }
    for pod in pods:
        job = jobs.pop(dig(pod, "metadata", "ownerReferences", 0, "uid"), None)
        yield job | {"kind": "Job"} if job else pod | {"kind": "Pod"}, lifetime.has_ended(pod)
    for job in jobs.values():
        yield job | {"kind": "Job"}, bool(dig(job, "status", "succeeded") or dig(job, "status", "failed"))


def remove_remains(client: Client, item: Object, *, ended: bool) -> bool:
    """False when it has gone, or another has taken its name, since it was listed."""
    metadata = item["metadata"]
    path = object_path(item["kind"], metadata["namespace"], metadata["name"])
    return client.delete(path, metadata["uid"], 0 if ended else None)
