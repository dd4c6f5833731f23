"""A ReadWriteOnce claim can be mounted only on the node where it already is."""

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec.request import claim_name
from kubectl_secure.podspec.volumes import pin_to_node


def follow_claims(client: Client, pod: Object) -> None:
    namespace = pod["metadata"]["namespace"]
    bound_to_node = {name for name in _claims(pod) if not _shared_between_nodes(client, namespace, name)}
    if not bound_to_node:
        return
    alive = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="}
    for other in client.visible_items(api_path("pods", namespace), alive):
        if bound_to_node & _claims(other):
            pin_to_node(pod, other["spec"]["nodeName"])
            return


def _claims(pod: Object) -> set[str]:
    return {name for volume in pod["spec"].get("volumes") or [] if (name := claim_name(volume))}


def _shared_between_nodes(client: Client, namespace: str, name: str) -> bool:
    claim = client.find(api_path("persistentvolumeclaims", namespace, name))
    return any(mode.endswith("Many") for mode in dig(claim, "spec", "accessModes") or [])
