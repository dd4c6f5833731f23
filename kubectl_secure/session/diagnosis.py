"""Read a pod's status and events: what it is waiting for, or why it will never run."""

import re
from collections.abc import Iterable

from kubectl_secure.errors import Failure, TimedOut, Unavailable
from kubectl_secure.objects.fields import Object, container_status, containers, dig, find_container
from kubectl_secure.podspec.volumes import pinned_node

# The reasons in a container's state from which it does not recover.
_FATAL_REASONS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "StartError",
    "ContainerCannotRun",
)
# The kubelet words these as failures, and gets over them by itself.
_TEMPORARY = re.compile("timed out|deadline exceeded|failed to reserve|QPS exceeded")
_MISSING = re.compile(r'(secret|configmap|persistentvolumeclaim) "([^"]+)" not found')
_BAD_VOLUME = re.compile("non-existent (secret|config) key|hostPath type check failed|couldn't find key")
_NO_PROGRAM = re.compile(
    r'exec: \\?"(.*?)\\?": .*?(executable file not found|no such file|permission denied)|'
    r"executable file `(.*?)` not found"
)
_NO_SHELL = re.compile(r"^exec \S*/sh: (no such file|exec format error)|CreateProcess.*cannot find the file")

_WAIT_FOR_ROOM = "wait for room with --pod-running-timeout 10m"
_INSUFFICIENT = re.compile(r"Insufficient ([-\w./]*\w)")
# Older schedulers say "had taint". Newer ones name none, and say "had untolerated taint(s)".
_NAMED_TAINT = re.compile(r"taint \{([-\w./]+): ([-\w.]*)\}")
# Controllers put these on a node that is unwell, not yet ready, or about to be removed.
_NODE_STATE_TAINT = re.compile(r"node\.(cloudprovider\.)?kubernetes\.io/|ToBeDeletedByCluster|karpenter\.sh/")
_NODE_STATE_HINT = "some nodes are cordoned or not ready: see kubectl get nodes, or wait with --pod-running-timeout 10m"
# The scheduler's reasons whose hint does not depend on the pod.
_SCHEDULER_HINTS = {
    "pod (anti-)?affinity|pods anti-affinity|topology spread": (
        "an affinity or spread rule between pods keeps it off some nodes: change it, if it is from --overrides"
    ),
    "unbound immediate|persistent volumes to bind|non-existent pv|enough free storage": (
        "a claim has no volume: see why with kubectl describe pvc"
    ),
    "volume node affinity|PersistentVolume's node affinity|no available volume zone": (
        "a claim's volume can be reached only from certain nodes: the pod must fit on one of those"
    ),
    "ReadWriteOncePod|no available disk": (
        "another pod holds a volume that only one may use: stop that pod, or enter it with kubectl secure exec"
    ),
    "persistentvolumeclaim .* (is being deleted|bound to non-existent)": "mount another claim: see kubectl get pvc",
    "max volume count": f"some nodes can attach no more volumes: mount fewer, or {_WAIT_FOR_ROOM}",
    "Too many pods": f"some nodes hold as many pods as they may: {_WAIT_FOR_ROOM}",
    "free ports": "a hostPort of the pod is in use: choose another in --overrides",
    "were unschedulable|no nodes available": _NODE_STATE_HINT,
}


class ImageUserRefused(Unavailable):
    """The kubelet cannot tell that the image's user is not root."""


class CannotPull(Unavailable):
    """The node cannot get the image."""


class CannotExecute(Unavailable):
    def __init__(self, program: str, *, missing: bool) -> None:
        super().__init__(f"{program}: {'not found in the image' if missing else 'permission denied'}")
        self.exit_code = 127 if missing else 126


class ShellExited(Unavailable):
    """The container's sh is no shell, as where it is a link to nologin."""


def cannot_execute(message: str) -> CannotExecute | None:
    """In the words of runc or crun."""
    match = _NO_PROGRAM.search(message)
    return CannotExecute(match[1] or match[3], missing=match[2] != "permission denied") if match else None


def lacks_shell(message: str) -> bool:
    """The runtime could not start sh: it is absent, or is no program for this node, or the node runs Windows."""
    return bool(cannot_execute(message) or _NO_SHELL.search(message))


def is_ephemeral(pod: Object, name: str) -> bool:
    return any(container["name"] == name for container in dig(pod, "spec", "ephemeralContainers") or [])


def is_about(event: Object, name: str) -> bool:
    return bool(event.get("involvedObject", {}).get("fieldPath", "").endswith(f"{{{name}}}"))


def is_running(pod: Object, name: str) -> bool:
    return dig(container_status(pod, name), "state", "running") is not None


def has_completed(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def no_shell(container: Object, error: CannotExecute | ShellExited) -> Unavailable:
    failure = Unavailable(f"image {container['image']} has no shell that this user can run ({error.message})")
    if any(variable["name"] == "PATH" for variable in container.get("env", [])):
        failure.hints.append("the PATH that you set must hold the folder of sh")
    failure.hints.append("choose an image that has sh with --image")
    return failure


def fatal_fault(pod: Object, events: Iterable[Object], name: str) -> Failure | None:
    """Events come up to a second before the status that says the same, and some faults appear only there."""
    image = dig(find_container(pod, name), "image")
    for event in events:
        if event.get("reason") in ("Failed", "FailedMount"):
            concerned = next((each for each in containers(pod) if is_about(event, each["name"])), None)
            message = event.get("message", "").removeprefix("Error: ")
            fault = _known_fault(message, concerned["image"] if concerned else image)
            if fault and concerned and concerned["name"] != name:
                return _fault_beside_ours(fault, concerned["name"])
            if fault:
                return fault
    for container in containers(pod):
        is_ours = container["name"] == name
        # An ephemeral container is often added because another container fails.
        if is_ours or not is_ephemeral(pod, name):
            fault = _container_fault(pod, container, is_ours=is_ours)
            if fault:
                return fault
    return _known_fault(unschedulable(pod) or "", image) or stopped_from_outside(pod, name)


def _container_fault(pod: Object, container: Object, *, is_ours: bool) -> Failure | None:
    name, image = container["name"], container["image"]
    state = container_status(pod, name).get("state", {})
    detail = state.get("waiting") or state.get("terminated") or {}
    reason, message = detail.get("reason", ""), detail.get("message", "")
    if _is_fatal(detail):
        if "Image" in reason:
            return _pull_fault(image, message or reason)
        fault = _known_fault(message, image)
        if fault and not is_ours:
            return _fault_beside_ours(fault, name)
        return fault or Unavailable(f"container {name} cannot start: {message or reason}")
    if reason == "CrashLoopBackOff" and not is_ours:
        return Unavailable(f"container {name}, which runs beside ours, keeps crashing")
    return None


def is_held_back(pod: Object, events: Iterable[Object], name: str) -> bool:
    """Whether the kubelet has failed to start this container, or an init container that must start before it."""
    needed = []
    for container in pod["spec"].get("initContainers") or []:
        if container["name"] == name:
            break
        needed.append(container["name"])
    needed.append(name)
    refusals = [event for event in events if "runAsNonRoot" in event.get("message", "")]
    for each in needed:
        waiting = dig(container_status(pod, each), "state", "waiting") or {}
        if _is_fatal(waiting) or any(is_about(event, each) for event in refusals):
            return True
    return False


def _is_fatal(state: Object) -> bool:
    return state.get("reason") in _FATAL_REASONS and not _TEMPORARY.search(state.get("message", ""))


def _fault_beside_ours(fault: Failure, name: str) -> Failure:
    """A program that another container lacks says nothing about our image or the user's command."""
    if isinstance(fault, CannotExecute):
        return Unavailable(f"container {name} cannot start: {fault.message}")
    return fault


def stopped_from_outside(pod: Object, name: str) -> Failure | None:
    status = pod.get("status", {})
    if dig(last_end(pod, name), "reason") == "OOMKilled":
        limit = dig(find_container(pod, name), "resources", "limits", "memory")
        return Unavailable(
            "the container was killed for running out of memory" + (f" (its limit is {limit})" if limit else ""),
            "give it more, as in --memory 2Gi",
        )
    if status.get("reason") == "DeadlineExceeded":
        seconds = pod["spec"].get("activeDeadlineSeconds")
        return TimedOut(f"the pod reached its deadline of {seconds} s", "--timeout sets another, and 0 removes it")
    if status.get("phase") == "Failed" and status.get("reason"):
        return Unavailable(f"the node stopped the pod ({status['reason']}): {status.get('message', '')}")
    if dig(pod, "metadata", "deletionTimestamp"):
        return Unavailable("the pod was deleted by someone else")
    return None


def _known_fault(message: str, image: str) -> Failure | None:
    if "runAsNonRoot" in message:
        why = "runs as root" if "as root" in message else "names its user, so the kubelet cannot tell it from root"
        return ImageUserRefused(f"image {image} {why}", "choose a user with --uid N, or drop --uid image")
    missing = _MISSING.search(message)
    if missing:
        return Unavailable(
            f"the pod cannot start: {missing[0]}", f"see what the namespace has: kubectl get {missing[1]}s"
        )
    if _BAD_VOLUME.search(message):
        return Unavailable(f"the pod cannot start: {message}")
    if message.startswith("Failed to pull image") and not _TEMPORARY.search(message):
        return _pull_fault(message.split('"')[1] if '"' in message else image, message.partition('": ')[2])
    return cannot_execute(message)


def _pull_fault(image: str, why: str) -> CannotPull:
    return CannotPull(
        f"cannot pull image {image}: {why}", "check --image; a private registry needs --image-pull-secret NAME"
    )


def unschedulable(pod: Object) -> str | None:
    for condition in dig(pod, "status", "conditions") or []:
        if condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable":
            return str(condition.get("message", "no node fits"))
    return None


def scheduling_hints(pod: Object) -> list[str]:
    """A hint for each reason that the scheduler gives, and none for a pod that it has not refused.

    It gives a node's first fault only, and looks at taints and labels first. So those hints come last: the nodes
    with another fault are the ones that the pod is meant for.
    """
    message = unschedulable(pod)
    if message is None:
        return []
    # What follows is about evicting other pods, and repeats some of the reasons.
    reasons = message.partition(" preemption: ")[0]
    hints = _resource_hints(reasons)
    hints += [hint for pattern, hint in _SCHEDULER_HINTS.items() if re.search(pattern, reasons)]
    if re.search(r"Pod's node affinity|match node selector|NodeAffinity", reasons):
        hints += _node_choice_hints(pod)
    hints += _taint_hints(reasons)
    return list(dict.fromkeys(hints)) or ["if that can change, wait for it with --pod-running-timeout 10m"]


def _resource_hints(reasons: str) -> list[str]:
    lacking = _INSUFFICIENT.findall(reasons)
    flags = [f"--{name}" for name in lacking if name in ("cpu", "memory")]
    others = [name for name in lacking if name not in ("cpu", "memory")]
    hints = []
    if flags:
        hints.append(f"ask for less with {' and '.join(flags)}, or {_WAIT_FOR_ROOM}")
    if others:
        hints.append(f"ask for less {' and '.join(others)} with --overrides, or {_WAIT_FOR_ROOM}")
    return hints


def _node_choice_hints(pod: Object) -> list[str]:
    hints = []
    selector = pod["spec"].get("nodeSelector")
    if selector:
        labels = ",".join(f"{key}={value}" for key, value in selector.items())
        hints.append(
            f"the pod runs only on nodes with the labels {labels}: "
            "compare kubectl get nodes --show-labels, and choose others with --node-selector KEY=VALUE"
        )
    node = pinned_node(pod)
    if node:
        hints.append(f"the pod runs only on node {node}, where another pod has its ReadWriteOnce claim mounted")
    elif dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"):
        hints.append("the pod's node affinity, from --overrides or a policy, rules out some nodes")
    return hints


def _taint_hints(reasons: str) -> list[str]:
    hints = []
    for key, value in _NAMED_TAINT.findall(reasons):
        taint = f"{key}={value}" if value else key
        if _NODE_STATE_TAINT.match(key):
            hints.append(_NODE_STATE_HINT)
        else:
            hints.append(f"if the nodes with the taint {key} are meant for you, add --toleration {taint}")
    if not hints and re.search("untolerated taint|had taints", reasons):
        hints.append(
            "if the tainted nodes are meant for you, add --toleration KEY[=VALUE]; to see the taints: "
            "kubectl get nodes -o custom-columns=NAME:.metadata.name,TAINTS:.spec.taints"
        )
    return hints


def node_is_coming(pod: Object, events: Iterable[Object]) -> bool:
    """The cluster autoscaler, Karpenter or preemption is making room."""
    scaling = any(event.get("reason") in ("TriggeredScaleUp", "Nominated") for event in events)
    return scaling or bool(dig(pod, "status", "nominatedNodeName"))


def last_end(pod: Object, name: str) -> Object | None:
    """How the container last ended, even if it has been restarted since."""
    status = container_status(pod, name)
    end: Object | None = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
    return end


def has_run(pod: Object, name: str) -> bool:
    return is_running(pod, name) or last_end(pod, name) is not None


def start_announced(events: Iterable[Object], name: str) -> bool:
    return any(event.get("reason") == "Started" and is_about(event, name) for event in events)


def unready_sidecars(pod: Object, name: str) -> list[str]:
    others = (container["name"] for container in pod["spec"]["containers"] if container["name"] != name)
    return [other for other in others if not (container_status(pod, other).get("ready") or last_end(pod, other))]


def waiting_for(pod: Object, events: Iterable[Object], name: str) -> str:
    if not pod["spec"].get("nodeName"):
        reason = unschedulable(pod)
        return f"a node: {reason}" if reason else "a node"
    sidecars = unready_sidecars(pod, name)
    if sidecars and has_run(pod, name) and not is_ephemeral(pod, name):
        return f"sidecar {', '.join(sidecars)} to be ready"
    messages = [event.get("message", "") for event in events if event.get("reason") != "Scheduled"]
    return f"the container to start: {messages[-1]}" if messages else "the container to start"
