"""What a pod can reach beyond itself, so that nobody enters one unawares."""

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import containers, dig

_HOST_NAMESPACES = {"hostNetwork": "network", "hostPID": "processes", "hostIPC": "IPC"}
_ANNOTATIONS = {
    "eks.amazonaws.com/role-arn": "AWS",
    "iam.gke.io/gcp-service-account": "Google Cloud",
    "azure.workload.identity/client-id": "Azure",
}
# Each cloud's webhook injects a variable that names a token, and may inject one that names the identity.
_INJECTED = (
    ("AWS", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", ""),
    ("Azure", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_ID"),
)
_PATHS_SHOWN = 3


def service_account(client: Client, pod: Object) -> Object | None:
    """None when it cannot be read, for whatever reason: a notice must not stand in the way of a session."""
    name = pod["spec"].get("serviceAccountName") or "default"
    try:
        return client.find(api_path("serviceaccounts", pod["metadata"]["namespace"], name))
    except Failure:
        return None


def elevations(pod: Object, account: Object | None) -> list[str]:
    spec = pod["spec"]
    found = [
        f"privileged container {container['name']}"
        for container in containers(pod)
        if dig(container, "securityContext", "privileged")
    ]
    found += [f"the host's {word}" for field, word in _HOST_NAMESPACES.items() if spec.get(field)]
    paths = [volume["hostPath"]["path"] for volume in spec.get("volumes") or [] if "hostPath" in volume]
    found += [f"host path {path}" for path in paths[:_PATHS_SHOWN]]
    if paths[_PATHS_SHOWN:]:
        found.append(f"{len(paths) - _PATHS_SHOWN} more of the host's paths")
    return found + [f"{cloud} identity {name}".strip() for cloud, name in _identities(pod, account).items()]


def _identities(pod: Object, account: Object | None) -> dict[str, str]:
    annotations = dig(account, "metadata", "annotations") or {}
    identities = {cloud: annotations[key] for key, cloud in _ANNOTATIONS.items() if annotations.get(key)}
    for container in containers(pod):
        variables = {variable["name"]: variable.get("value") for variable in container.get("env") or []}
        for cloud, token, name in _INJECTED:
            if token in variables:
                identities[cloud] = variables.get(name) or identities.get(cloud, "")
    return identities
