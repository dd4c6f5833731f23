"""Find the container that `exec` is to enter, as kubectl would choose it, and say what access it has."""

import time
from dataclasses import dataclass
from pathlib import Path

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.workloads import get_workload, pod_preference_key, pods_of
from kubectl_secure.errors import Failure, InputError, Unavailable, UsageError
from kubectl_secure.objects.fields import DEFAULT_CONTAINER, Object, choose_container, container_status, containers, dig
from kubectl_secure.session import diagnosis
from kubectl_secure.terminal.console import console
from kubectl_secure.yamltext.settings import read_settings

# As in kubectl.
WAIT_SECONDS = 60.0
_POLL_SECONDS = 0.5
_ACCOUNT_SECONDS = 3.0
_HOST_NAMESPACES = {"hostNetwork": "network", "hostPID": "processes", "hostIPC": "IPC"}
_CLOUD_ANNOTATIONS = {
    "eks.amazonaws.com/role-arn": "AWS",
    "iam.gke.io/gcp-service-account": "Google Cloud",
    "azure.workload.identity/client-id": "Azure",
}
# Each cloud's webhook injects a variable that names a token, and may inject one that names the identity.
_CLOUD_VARIABLES = (
    ("AWS", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", ""),
    ("Azure", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_ID"),
)
_PATHS_SHOWN = 3


@dataclass(frozen=True)
class ContainerRef:
    """One container of one pod."""

    pod: Object
    container: str

    @property
    def names(self) -> tuple[str, str, str]:
        return self.namespace, self.name, self.container

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @property
    def copy_hint(self) -> str:
        return f"for a new pod like it: kubectl secure shell -n {self.namespace} --like {self.name} -c {self.container}"

    def not_running(self) -> Unavailable:
        state = container_status(self.pod, self.container).get("state", {})
        reason = dig(state, "waiting", "reason") or dig(state, "terminated", "reason")
        why = f" ({reason})" if reason else ""
        return Unavailable(f"container {self.container} of pod {self.name} is not running{why}", self.copy_hint)


def read_reference(path: str, flag_namespace: str | None) -> tuple[str, str | None]:
    """For `exec -f FILE`: the `TYPE/NAME` of the object in the file, and its namespace if it has one."""
    try:
        document = read_settings(Path("/dev/stdin" if path == "-" else path))
    except UsageError as error:
        raise InputError(error.message) from error
    items = document.get("items")
    if isinstance(items, list) and len(items) == 1:
        document = items[0]
    kind = dig(document, "kind")
    name = dig(document, "metadata", "name")
    namespace = dig(document, "metadata", "namespace")
    if not (isinstance(kind, str) and isinstance(name, str) and isinstance(namespace, str | None)):
        raise InputError(f"{path} must hold one object, with a kind and a name")
    if namespace and flag_namespace and namespace != flag_namespace:
        raise UsageError(f"{path} names namespace {namespace}, and -n names {flag_namespace}")
    return f"{kind}/{name}", namespace


def find_target(
    client: Client, reference: str, namespace: str | None, container: str | None, start_timeout: float | None
) -> ContainerRef:
    limit, began = start_timeout or WAIT_SECONDS, time.monotonic()
    while True:
        workload = get_workload(client, reference, namespace, services=True)
        pod = min(pods_of(client, workload), key=pod_preference_key, default=None)
        target = ContainerRef(pod, choose_container(pod, container)["name"]) if pod else None
        if target and _is_ready_to_enter(target, workload):
            console.progress("")
            if not container:
                _note_default(target)
            return target
        elapsed = time.monotonic() - began
        if elapsed > limit:
            failure = Unavailable(f"gave up after {limit:g} s of waiting for {reference} to have a running pod")
            if target:
                failure.hints.append(target.not_running().message)
            failure.hints.append("--pod-running-timeout allows longer")
            raise failure
        console.progress(f"{elapsed:.0f}s waiting for {reference} to have a running pod")
        time.sleep(_POLL_SECONDS)


def _is_ready_to_enter(target: ContainerRef, workload: Object) -> bool:
    """Raises where waiting cannot help."""
    pod, phase = target.pod, dig(target.pod, "status", "phase")
    if diagnosis.has_completed(pod):
        conditions = dig(workload, "status", "conditions") or []
        job_is_over = any(c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in conditions)
        if workload is pod or job_is_over:
            raise Unavailable(
                f"pod {target.name} has completed (its phase is {phase}), so there is nothing to enter",
                target.copy_hint,
            )
        return False
    if phase != "Pending" or diagnosis.has_run(pod, target.container):  # An init container runs in a pending pod.
        return True
    fault = diagnosis.fatal_fault(pod, [], target.container)
    if fault and workload is pod:
        raise Unavailable(f"pod {target.name} is not running: {fault.message}")
    return False


def _note_default(target: ContainerRef) -> None:
    """In kubectl's words."""
    annotated = dig(target.pod, "metadata", "annotations", DEFAULT_CONTAINER)
    if annotated == target.container:
        return
    if annotated:
        console.note(f'Default container name "{annotated}" not found in pod {target.name}')
    suffixes = {"containers": "", "ephemeralContainers": " (ephem)", "initContainers": " (init)"}
    names = []
    for kind, suffix in suffixes.items():
        names += [container["name"] + suffix for container in target.pod["spec"].get(kind) or []]
    if len(names) > 1:
        console.note(f'Defaulted container "{target.container}" out of: {", ".join(names)}')


def warn_of_elevated_access(client: Client, target: ContainerRef) -> None:
    reading = Background(lambda: _service_account(client, target.pod))
    account = reading.result() if reading.done_within(_ACCOUNT_SECONDS) else None
    found = elevated_access(target.pod, account)
    if found:
        # On one line, whatever an annotation holds.
        console.warn(" ".join(f"pod {target.name} has elevated access: {', '.join(found)}".split()))


def _service_account(client: Client, pod: Object) -> Object | None:
    """None when it cannot be read, for whatever reason: a notice must not stand in the way of a session."""
    name = pod["spec"].get("serviceAccountName") or "default"
    try:
        return client.find(api_path("serviceaccounts", pod["metadata"]["namespace"], name))
    except Failure:
        return None


def elevated_access(pod: Object, account: Object | None) -> list[str]:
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
    return found + [f"{cloud} identity {name}".strip() for cloud, name in _cloud_identities(pod, account).items()]


def _cloud_identities(pod: Object, account: Object | None) -> dict[str, str]:
    annotations = dig(account, "metadata", "annotations") or {}
    identities = {cloud: annotations[key] for key, cloud in _CLOUD_ANNOTATIONS.items() if annotations.get(key)}
    for container in containers(pod):
        variables = {variable["name"]: variable.get("value") for variable in container.get("env") or []}
        for cloud, token, name in _CLOUD_VARIABLES:
            if token in variables:
                identities[cloud] = variables.get(name) or identities.get(cloud, "")
    return identities
