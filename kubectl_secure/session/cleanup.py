"""Find and remove the throw-away pods that killed clients left."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.podspec import lifetime
from kubectl_secure.rbac.identity import owner_hash
from kubectl_secure.session.creation import delete_object


@dataclass(frozen=True)
class Leftover:
    """A pod, or the Job that made it."""

    item: Object
    has_ended: bool

    @property
    def namespace(self) -> str:
        return str(self.item["metadata"]["namespace"])

    @property
    def reference(self) -> str:
        return f"{self.item['kind'].lower()}/{self.item['metadata']['name']}"

    def remove(self, client: Client) -> bool:
        """False when it has gone, or another has taken its name, since it was listed."""
        return delete_object(client, self.item, 0 if self.has_ended else None)


def find_leftovers(client: Client, namespace: str | None, *, all_users: bool) -> Iterator[Leftover]:
    """They are chosen by annotation, since the user may have replaced our labels. A `--keep` pod never gets it."""
    caller = None if all_users else owner_hash(client)

    def is_ours(item: Object) -> bool:
        owner = dig(item, "metadata", "annotations", lifetime.OWNER)
        return bool(owner) and caller in (None, owner) and not dig(item, "metadata", "deletionTimestamp")

    pods = [pod for pod in client.items(api_path("pods", namespace)) if is_ours(pod)]
    all_jobs = client.visible_items(api_path("jobs", namespace, api="batch/v1"))
    jobs = {job["metadata"]["uid"]: job | {"kind": "Job"} for job in all_jobs if is_ours(job)}
    for pod in pods:
        job = jobs.pop(dig(pod, "metadata", "ownerReferences", 0, "uid"), None)
        yield Leftover(job or pod | {"kind": "Pod"}, lifetime.has_ended(pod))
    # These have no pod any more.
    for job in jobs.values():
        yield Leftover(job, has_ended=bool(dig(job, "status", "succeeded") or dig(job, "status", "failed")))
