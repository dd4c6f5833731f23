"""Check the workloads that are in a cluster: each once, under the owner that someone would edit."""

from dataclasses import dataclass, field

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.workloads import get_workload
from kubectl_secure.check.findings import CheckReport, NamespaceSummary
from kubectl_secure.check.level_check import ENFORCE_LABEL, add_level_findings
from kubectl_secure.check.online import CALLER_DEPENDENT_POLICIES, OnlineChecker, connect, in_parallel
from kubectl_secure.check.options import CheckOptions
from kubectl_secure.check.output.printing import progress
from kubectl_secure.errors import Unavailable
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.objects.fields import HOST_NAMESPACES, Object, containers, dig
from kubectl_secure.objects.kinds import NAMESPACE, RUNNING_KINDS
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level, LevelName, check_pod, loosest
from kubectl_secure.reach.notices import live_policy_mistakes
from kubectl_secure.terminal.console import console

# Dry-runs a second. Each one reaches the cluster's webhooks.
DEFAULT_RATE = 20


@dataclass
class _LiveWorkloads:
    workloads: list[Workload] = field(default_factory=list)
    # By a workload's UID, its newest pod: the template as admission really left it.
    newest_pods: dict[str, Object] = field(default_factory=dict)
    # The plurals of the kinds that the caller may not list.
    unlisted_kinds: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Checked:
    result: Result
    # The strictest level that its pods meet. None without --level.
    meets: LevelName | None = None


def check_live(options: CheckOptions, flags: GlobalFlags) -> CheckReport:
    client = connect(flags)
    names = options.names
    namespace = None if options.all_namespaces else client.target.namespace
    if len(names) == 1:
        kind, _, name = names[0].partition("/")
        if kind in NAMESPACE.spellings:
            namespace = name
            names = ()

    console.progress("listing workloads")
    if names:
        live = _LiveWorkloads([Workload(get_workload(client, name)) for name in names])
    else:
        live = _list_workloads(client, namespace)
    if namespace and not live.workloads:
        _require_namespace(client, namespace)

    checker = OnlineChecker(client, rate=DEFAULT_RATE if options.rate is None else options.rate)
    level = checker.version.resolve_flag(options.level)
    pending = in_parallel(lambda workload: _check_workload(workload, live, checker, level), live.workloads)
    checked = list(progress(pending, len(live.workloads), "checking"))
    results = [each.result for each in checked]
    if names:
        return CheckReport(results)
    return CheckReport(
        results,
        unlisted_kinds=live.unlisted_kinds,
        namespaces=_summarize(client, namespace, checked, complete=not live.unlisted_kinds) if level else [],
        network_policies=live_policy_mistakes(client, namespace),
    )


def _require_namespace(client: Client, name: str) -> None:
    """Listing the objects of a namespace that does not exist succeeds, and finds none."""
    try:
        client.namespace(name)
    except ApiError as error:
        raise Unavailable(f"not verified: {error.message}") from error


def _check_workload(workload: Workload, live: _LiveWorkloads, checker: OnlineChecker, level: Level | None) -> _Checked:
    if not level:
        return _Checked(checker.check(workload))
    # For a level, a running pod is better evidence than a dry-run, and loads no webhook.
    pod = live.newest_pods.get(workload.manifest["metadata"]["uid"])
    if pod and _represents_template(pod, workload.template, level):
        result = Result(workload, namespace=workload.namespace)
    else:
        examined = checker.examine(workload)
        result = examined.result
        pod = examined.admitted_pod
    return _Checked(result, add_level_findings(result, level, pod))


def _represents_template(pod: Object, template: Object, level: Level) -> bool:
    """A pod that meets a rule which its template breaks was either mutated or made from an earlier revision.

    Only a dry-run tells which. But PodSecurityPolicy and SCC would treat a dry-run by the caller's rights, so under
    those the running pod is used anyway.
    """
    annotations = dig(pod, "metadata", "annotations") or {}
    if any(policy.annotation in annotations for policy in CALLER_DEPENDENT_POLICIES):
        return True
    restricted = Level("restricted", level.minor)
    broken_by_template = {finding.rule for finding in check_pod(template, restricted)}
    broken_by_pod = {finding.rule for finding in check_pod(pod, restricted)}
    return broken_by_template <= broken_by_pod


def _list_workloads(client: Client, namespace: str | None) -> _LiveWorkloads:
    """With no namespace, those of the whole cluster."""
    grouper = _OwnerGrouper()
    for kind in RUNNING_KINDS:
        try:
            for item in client.items(api_path(kind.plural, namespace, api=kind.api_version)):
                grouper.add(item | {"apiVersion": kind.api_version, "kind": kind.name})
        except ApiError as error:
            if not error.is_forbidden_or_absent:
                raise
            # A kind that the server does not serve has no workloads.
            if error.code == 403:
                grouper.live.unlisted_kinds.append(kind.plural)
    grouper.live.workloads.sort(key=lambda workload: (workload.namespace, workload.kind, workload.name))
    return grouper.live


class _OwnerGrouper:
    """Counts each object as part of its topmost owner. Owners must be added before the objects that they own."""

    def __init__(self) -> None:
        self.live = _LiveWorkloads()
        # From the UID of an object that makes pods to that of the workload under which it is reported.
        self._workload_by_uid: dict[str, str] = {}
        # The same for an operator's pods, by the operator's UID and the pod's security settings.
        self._workload_by_settings: dict[tuple[str, str], str] = {}

    def add(self, item: Object) -> None:
        metadata = item["metadata"]
        metadata.pop("managedFields", None)
        status = item.pop("status", {})
        owner = _controller_of(item)
        # A static pod passes no admission, and what has ended will not be made again.
        if owner.get("kind") == "Node" or _has_ended(status):
            return

        workload_uid = self._workload_by_uid.get(owner.get("uid", ""), metadata["uid"])
        if item["kind"] == "Pod" and owner and workload_uid == metadata["uid"]:
            # Its owner is not a workload that was listed. Such pods with the same settings are reported as the first.
            key = (owner["uid"], _security_settings(item))
            workload_uid = self._workload_by_settings.setdefault(key, workload_uid)
        if workload_uid == metadata["uid"]:
            self.live.workloads.append(Workload(item))

        if item["kind"] != "Pod":
            self._workload_by_uid[metadata["uid"]] = workload_uid
            return
        newest = self.live.newest_pods.get(workload_uid)
        if not newest or metadata["creationTimestamp"] >= newest["metadata"]["creationTimestamp"]:
            self.live.newest_pods[workload_uid] = item


def _controller_of(item: Object) -> Object:
    references: list[Object] = item["metadata"].get("ownerReferences", [])
    return next((reference for reference in references if reference.get("controller")), {})


def _has_ended(status: Object) -> bool:
    """For a pod or a Job."""
    if status.get("phase") in ("Succeeded", "Failed"):
        return True
    conditions = status.get("conditions") or []
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)


def _security_settings(pod: Object) -> str:
    """A text that is equal for two pods with the same images, privileges and types of volume."""
    spec = pod["spec"]
    settings = [spec.get(key) for key in ("securityContext", *HOST_NAMESPACES)]
    for container in containers(pod):
        settings.append([container.get(key) for key in ("image", "securityContext", "ports")])
    settings.append([sorted(volume) for volume in spec.get("volumes") or []])
    return repr(settings)


def _summarize(
    client: Client, namespace: str | None, checked: list[_Checked], *, complete: bool
) -> list[NamespaceSummary]:
    """One row for each namespace. `complete` is false if some kinds of workload could not be listed."""
    enforced = _enforced_levels(client, namespace)
    by_namespace: dict[str, list[_Checked]] = {name: [] for name in enforced}
    for each in checked:
        by_namespace.setdefault(each.result.namespace, []).append(each)
    return [
        NamespaceSummary(
            namespace=name,
            enforces=enforced.get(name, "unknown"),
            could_enforce=loosest(each.meets for each in workloads if each.meets) if complete else "unknown",
            workloads=len(workloads),
            failing=sum(each.result.status == "fail" for each in workloads),
        )
        for name, workloads in sorted(by_namespace.items())
    ]


def _enforced_levels(client: Client, namespace: str | None) -> dict[str, str]:
    """The enforce label of each namespace that the caller may read."""
    if namespace:
        found = client.find(api_path(NAMESPACE.plural, name=namespace))
        readable = [found] if found else []
    else:
        readable = client.find_items(api_path(NAMESPACE.plural)) or []
    return {each["metadata"]["name"]: dig(each, "metadata", "labels", ENFORCE_LABEL) or "none" for each in readable}
