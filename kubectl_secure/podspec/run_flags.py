"""The flags that `run` takes over from `kubectl run`, written into the pod as kubectl writes them."""

from collections.abc import Mapping
from typing import Any

from kubectl_secure.objects.fields import Object, child, literal


def apply_run_flags(pod: Object, words: list[str], flags: Mapping[str, Any]) -> None:
    container = pod["spec"]["containers"][0]
    if words:
        # `$(NAME)` is the one way to hand a variable to an image with no shell, so that much is left to the kubelet.
        variables = [variable["name"] for variable in container.get("env", [])]
        container["command" if flags["command"] else "args"] = [literal(word, variables) for word in words]
    if flags["stdin"]:
        container |= {"stdin": True, "stdinOnce": not flags["leave_stdin_open"]}
    if flags["tty"]:
        container["tty"] = True
    if flags["port"]:
        container["ports"] = [{"containerPort": flags["port"]}]
    if flags["image_pull_policy"]:
        container["imagePullPolicy"] = flags["image_pull_policy"]
    if flags["privileged"]:
        child(container, "securityContext")["privileged"] = True
    # kubectl's default would start a throw-away pod's command a second time before the pod is removed.
    pod["spec"]["restartPolicy"] = flags["restart"] or ("Never" if flags["rm"] else "Always")


def service_for(pod: Object, port: int) -> Object:
    """It selects by the user's labels alone: ours are on every pod that we make."""
    metadata = {key: pod["metadata"][key] for key in ("name", "namespace", "labels") if key in pod["metadata"]}
    spec = {"selector": metadata.get("labels"), "ports": [{"port": port, "protocol": "TCP", "targetPort": port}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
