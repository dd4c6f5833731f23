"""Find the workload that a `TYPE/NAME` stands for, and its pods."""

import copy

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import UsageError
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.kinds import RUNNING_KINDS, SERVICE, WORKLOAD_KINDS, Kind, find_kind

_PHASE_ORDER = {"Running": 0, "Unknown": 1, "Pending": 2}
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


def get_workload(client: Client, reference: str, namespace: str | None = None, *, services: bool = False) -> Object:
    """A bare name is a pod's, as it is to kubectl."""
    kinds: list[Kind] = list(RUNNING_KINDS)
    if services:
        kinds.append(SERVICE)
    type_name, _, name = reference.rpartition("/")
    kind = find_kind(type_name.partition(".")[0] or "pod", kinds)
    if kind is None:
        choices = ", ".join(each.name.lower() for each in kinds)
        raise UsageError(f"{type_name!r} is not a kind of workload; use one of {choices}")
    return client.get(api_path(kind.plural, namespace or client.target.namespace, name, kind.api_version))


def pods_of(client: Client, workload: Object) -> list[Object]:
    """The pods that a workload or a Service selects. A CronJob's pods are those of its active Jobs."""
    kind = SERVICE if workload["kind"] == SERVICE.name else WORKLOAD_KINDS[workload["kind"]]
    namespace = workload["metadata"]["namespace"]
    if kind.name == "Pod":
        return [workload]
    if kind.name == "CronJob":
        pods = []
        for job in dig(workload, "status", "active") or []:
            pods += pods_of(client, get_workload(client, f"job/{job['name']}", namespace))
        return pods
    selector = workload["spec"].get("selector") or {}
    query = _selector_query({"matchLabels": selector} if kind.has_plain_selector else selector)
    if not query:  # An empty selector would list every pod.
        raise UsageError(f"{kind.name.lower()}/{workload['metadata']['name']} has no selector, so it names no pod")
    return list(client.items(api_path("pods", namespace), {"labelSelector": query}))


def template_as_running(client: Client, workload: Object, template: Object) -> Object:
    """The template, with the labels, annotations and resources that its controller and admission add to a real pod."""
    pod = _newest_own_pod(client, workload)
    if pod is None:
        return template
    # The newest pod may still be of an older template, so the template's own values win.
    result = copy.deepcopy(template)
    metadata = result.setdefault("metadata", {})
    for key in ("labels", "annotations"):
        metadata[key] = (pod["metadata"].get(key) or {}) | (metadata.get(key) or {})
    for key in ("containers", "initContainers"):
        live_resources = {each["name"]: each.get("resources") or {} for each in pod["spec"].get(key) or []}
        for container in result["spec"].get(key) or []:
            own = container.get("resources") or {}
            live = live_resources.get(container["name"], {})
            container["resources"] = {side: live.get(side, {}) | own.get(side, {}) for side in ("limits", "requests")}
    return result


def pod_preference_key(pod: Object) -> tuple[object, ...]:
    """A sort key that puts first the pod that kubectl would enter. It is kubectl's podutils.ActivePods, reversed."""
    status = pod.get("status", {})
    is_ready = False
    ready_since = ""
    for condition in status.get("conditions") or []:
        if condition["type"] == "Ready" and condition["status"] == "True":
            is_ready = True
            ready_since = condition.get("lastTransitionTime") or "~"  # This sorts after every timestamp.
            break
    restarts = [container["restartCount"] for container in status.get("containerStatuses") or []]
    return (
        not pod["spec"].get("nodeName"),
        _PHASE_ORDER.get(status.get("phase"), len(_PHASE_ORDER)),
        not is_ready,
        "deletionTimestamp" in pod["metadata"],
        ready_since,
        max(restarts, default=0),
        pod["metadata"]["creationTimestamp"],
    )


def _newest_own_pod(client: Client, workload: Object) -> Object | None:
    """None if the workload has no pod, or we may not list them."""
    try:
        pods = pods_of(client, workload)
    except ApiError as error:
        if error.is_forbidden_or_absent:
            return None
        raise
    kind = WORKLOAD_KINDS[workload["kind"]]
    if kind.name == "StatefulSet":
        # Only its first pod has the claims that a copy of the template names.
        first_ordinal = dig(workload, "spec", "ordinals", "start") or 0
        first_name = f"{workload['metadata']['name']}-{first_ordinal}"
        pods = [pod for pod in pods if pod["metadata"]["name"] == first_name]
    if kind.name != "Pod":
        # A pod may only share the workload's labels, as another `shell --like` does.
        pods = [pod for pod in pods if _has_owner(pod, kind.pod_owner)]
    return max(pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]), default=None)


def _has_owner(pod: Object, kind: str) -> bool:
    return any(owner["kind"] == kind for owner in pod["metadata"].get("ownerReferences", []))


def _selector_query(selector: Object) -> str:
    """A LabelSelector as the value of `labelSelector`."""
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for expression in selector.get("matchExpressions") or []:
        values = ",".join(expression.get("values") or [])
        terms.append(_OPERATORS[expression["operator"]].format(key=expression["key"], values=values))
    return ",".join(terms)
