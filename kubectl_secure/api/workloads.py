"""Find the workload that a `TYPE/NAME` stands for, and its pods."""

import copy

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import UsageError

# Plural: API and short name.
KINDS = {
    "pods": ("v1", "po"),
    "deployments": ("apps/v1", "deploy"),
    "statefulsets": ("apps/v1", "sts"),
    "daemonsets": ("apps/v1", "ds"),
    "replicasets": ("apps/v1", "rs"),
    "replicationcontrollers": ("v1", "rc"),
    "jobs": ("batch/v1", "job"),
    "cronjobs": ("batch/v1", "cj"),
}
_WITH_SERVICES = KINDS | {"services": ("v1", "svc")}
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


def get_workload(client: Client, reference: str, namespace: str | None = None, *, services: bool = False) -> Object:
    """A bare name is a pod's, as it is to kubectl."""
    kinds = _WITH_SERVICES if services else KINDS
    kind, _, name = reference.rpartition("/")
    word = kind.lower().partition(".")[0] or "pod"
    for plural, (api, short) in kinds.items():
        if word in (plural, plural[:-1], short):
            return client.get(api_path(plural, namespace or client.target.namespace, name, api))
    raise UsageError(f"{kind!r} is not a kind of workload; use one of {', '.join(plural[:-1] for plural in kinds)}")


def pods_of(client: Client, workload: Object) -> list[Object]:
    """A CronJob's pods are those of its active Jobs."""
    kind, namespace = workload["kind"], workload["metadata"]["namespace"]
    if kind == "Pod":
        return [workload]
    if kind == "CronJob":
        active = workload.get("status", {}).get("active") or []
        jobs = (get_workload(client, f"job/{job['name']}", namespace) for job in active)
        return [pod for job in jobs for pod in pods_of(client, job)]
    selector = workload["spec"].get("selector") or {}
    terms = _terms({"matchLabels": selector} if kind in ("Service", "ReplicationController") else selector)
    if not terms:  # An empty selector would list every pod.
        raise UsageError(f"{kind.lower()}/{workload['metadata']['name']} has no selector, so it names no pod")
    return list(client.items(api_path("pods", namespace), {"labelSelector": ",".join(terms)}))


def as_running(client: Client, workload: Object, template: Object) -> Object:
    """The template, with the labels, annotations and resources that its controller and admission add to a real pod."""
    try:
        pods = pods_of(client, workload)
    except ApiError as error:
        if not error.is_forbidden_or_absent:
            raise
        pods = []
    if workload["kind"] == "StatefulSet":  # Its first pod, whose claims are the ones that the template names.
        first = (workload["spec"].get("ordinals") or {}).get("start", 0)
        pods = [pod for pod in pods if pod["metadata"]["name"] == f"{workload['metadata']['name']}-{first}"]
    if workload["kind"] != "Pod":  # Not those that only share its labels, as another shell may.
        owner = {"Deployment": "ReplicaSet", "CronJob": "Job"}.get(workload["kind"], workload["kind"])
        pods = [
            pod for pod in pods if any(each["kind"] == owner for each in pod["metadata"].get("ownerReferences", []))
        ]
    if not pods:
        return template
    # The newest pod may still be of an older template, and then the template wins.
    pod = max(pods, key=lambda each: str(each["metadata"]["creationTimestamp"]))
    result = copy.deepcopy(template)
    metadata = result.setdefault("metadata", {})
    for kind in ("labels", "annotations"):
        metadata[kind] = (pod["metadata"].get(kind) or {}) | (metadata.get(kind) or {})
    for kind in ("containers", "initContainers"):
        live = {each["name"]: each.get("resources") or {} for each in pod["spec"].get(kind) or []}
        for container in result["spec"].get(kind) or []:
            own = container.get("resources") or {}
            added = live.get(container["name"], {})
            container["resources"] = {side: added.get(side, {}) | own.get(side, {}) for side in ("limits", "requests")}
    return result


def _terms(selector: Object) -> list[str]:
    return [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()] + [
        _OPERATORS[term["operator"]].format(key=term["key"], values=",".join(term.get("values") or []))
        for term in selector.get("matchExpressions") or []
    ]


def preference(pod: Object) -> tuple[object, ...]:
    """Sorts first the pod that kubectl would enter: its podutils.ActivePods, reversed."""
    status = pod.get("status", {})
    ready = [c for c in status.get("conditions") or [] if (c["type"], c["status"]) == ("Ready", "True")]
    return (
        not pod["spec"].get("nodeName"),
        {"Running": 0, "Unknown": 1, "Pending": 2}.get(status.get("phase"), 3),
        not ready,
        "deletionTimestamp" in pod["metadata"],
        (ready[0].get("lastTransitionTime") or "~") if ready else "",
        max((container["restartCount"] for container in status.get("containerStatuses") or []), default=0),
        pod["metadata"]["creationTimestamp"],
    )
