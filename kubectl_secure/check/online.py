"""Judge a workload by a cluster's admission: dry-run the object and its pod, and turn the answers into findings.

The modules that parse refusals are imported where they are used, since most runs meet none.
"""

import contextlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ReplyLost
from kubectl_secure.check.dry_run import DryRunResult, DryRuns, DryRunServer, InvalidObject
from kubectl_secure.check.findings import EditSearch, is_about_stated_value
from kubectl_secure.check.schema.validation import check_schema, miscased_fields
from kubectl_secure.errors import Failure
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.objects.embedded import security_settings_only
from kubectl_secure.objects.fields import CONTAINER_LISTS, Object, containers, dig
from kubectl_secure.objects.findings import Edit, Finding
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.podspec.controllers import as_new, embedded_pod, pod_of
from kubectl_secure.podspec.mutations import mutations
from kubectl_secure.rbac.identity import caller_name
from kubectl_secure.rbac.roles import Permission
from kubectl_secure.rbac.service_accounts import account_is_allowed, account_user
from kubectl_secure.refusals.violation import Violation

T = TypeVar("T")
R = TypeVar("R")
CONNECTIONS = 8


@dataclass(frozen=True)
class CallerDependentPolicy:
    """A kind of policy that admits a pod if either its creator or its service account may `use` the policy."""

    # The pod's annotation that names the policy which admitted it.
    annotation: str
    group: str
    resource: str
    # The annotation that says whose right that was. The service account's is tried first.
    subject_annotation: str = ""


CALLER_DEPENDENT_POLICIES = (
    CallerDependentPolicy("kubernetes.io/psp", "policy", "podsecuritypolicies"),
    CallerDependentPolicy(
        "openshift.io/scc",
        "security.openshift.io",
        "securitycontextconstraints",
        subject_annotation="security.openshift.io/validated-scc-subject-type",
    ),
)


def connect(flags: GlobalFlags) -> Client:
    """Neither `check` nor `fix` ever changes the cluster."""
    return Client(resolve(flags), read_only=True)


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order. Items are taken only as fast as they are done."""
    pool = ThreadPoolExecutor(CONNECTIONS)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * CONNECTIONS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class Examined(EditSearch):
    # The pod as the server would store it, if it admits one.
    admitted_pod: Object | None = None


class OnlineChecker:
    """Safe to share between threads. `rate` limits the dry-runs a second, and 0 is no limit."""

    def __init__(self, client: Client, input_objects: Iterable[Object] = (), rate: float = 0) -> None:
        self._client = client
        self._caller = Background(lambda: caller_name(client))
        self._server = DryRunServer(client, input_objects, rate)
        # Once a request has timed out no more are sent, or each of the other workloads would wait as long.
        self._timeout: Failure | None = None
        self.version = self._server.version

    def check(self, workload: Workload) -> Result:
        return self.examine(workload).result

    def search(self, workload: Workload, uid: int | None) -> EditSearch:
        """The server refuses a misspelt value before any policy sees it, so those are corrected first."""
        as_written = self.examine(workload, uid)
        corrections: list[Edit] = []
        for finding in as_written.result.findings:
            if finding.engine == "schema" and finding.harmless:
                corrections += finding.edits
        if not corrections:
            return as_written
        corrected = self.examine(workload.edited(corrections), uid)
        return EditSearch(as_written.result, corrections + corrected.edits, corrected.recheck_refusals)

    def examine(self, workload: Workload, uid: int | None = None) -> Examined:
        """`uid` is the user to try where a policy wants one."""
        target = self._client.target
        result = Result(workload, verified_as=self._caller.result(), namespace=workload.namespace or target.namespace)
        dry_runs = DryRuns(self._server, result.namespace)
        check = _WorkloadCheck(self._client, dry_runs, result, uid)
        if self._timeout:
            result.unverified = self._timeout.message
        elif workload.origin and target.flags.namespace not in (None, "", result.namespace):
            result.unverified = f"its namespace is {result.namespace}, and -n says {target.flags.namespace}"
        else:
            try:
                check.run()
            except InvalidObject as error:
                check.explain_invalid(error)
            except Failure as error:
                result.unverified = error.message
                if isinstance(error, ReplyLost) and isinstance(error.__cause__, TimeoutError):
                    self._timeout = error
        result.findings += [finding for finding in miscased_fields(workload) if finding not in result.findings]
        result.findings += dry_runs.notes
        return Examined(result, check.edits, dry_runs.recheck_refusals, check.admitted_pod)


class _WorkloadCheck:
    """Fills in the result for one workload."""

    def __init__(self, client: Client, dry_runs: DryRuns, result: Result, uid: int | None) -> None:
        self._client = client
        self._dry_runs = dry_runs
        self._result = result
        self._workload = result.workload
        self._uid = uid
        # These two stay empty if `run` raises.
        self.edits: list[Edit] = []
        self.admitted_pod: Object | None = None

    def run(self) -> None:
        workload = self._workload
        namespace = self._result.namespace
        if not _can_be_sent(workload):
            self._explain_wrong_shape()
            return

        edits: list[Edit] = []
        if workload.embedded:
            pod = embedded_pod(workload, namespace)
            for_pod = self._dry_runs.send_pod(pod)
        elif not workload.origin:
            # The live object has been admitted already, so only its next pod is in question.
            pod = pod_of(workload.manifest, namespace)
            for_pod = self._dry_runs.send_pod(pod)
        elif workload.kind == "Pod":
            pod = as_new(workload.manifest, namespace)
            for_pod = self._dry_runs.send_workload(workload)
        else:
            for_object = self._dry_runs.send_workload(workload)
            pod = pod_of(for_object.stored or workload.manifest, namespace)
            for_pod = self._dry_runs.send_pod(pod)
            self._add_object_warnings(for_object, for_pod)
            if for_object.violations:
                edits = self._add_object_refusals(for_object.violations)

        if for_pod.stored:
            self._add_admitted_pod(pod, for_pod.stored, for_pod.warnings)
        elif for_pod.violations:
            pod_edits = self._add_pod_refusals(pod, for_pod.violations)
            edits += [edit for edit in pod_edits if edit not in edits]
        self.edits = edits
        self.admitted_pod = for_pod.stored

    def explain_invalid(self, error: InvalidObject) -> None:
        """The offline schema often knows the line and the right spelling, which the server does not give."""
        schema_findings = check_schema(self._workload)
        if self._workload.embedded and not schema_findings:
            self._result.unverified = f"its pod is invalid unless its operator completes it: {error}"
            self._add_forbidden_settings()
        else:
            self._result.findings.append(Finding("server", "invalid", str(error)))
            self._result.findings += schema_findings

    def _explain_wrong_shape(self) -> None:
        schema_findings = check_schema(self._workload)
        self._result.findings += schema_findings
        if not schema_findings:
            self._result.unverified = "its pod template does not have the shape of a pod"

    def _add_forbidden_settings(self) -> None:
        """Pod Security never sees an invalid pod, so ask again about its security settings alone."""
        from kubectl_secure.repair.workloads import as_findings

        pod = embedded_pod(self._workload, self._result.namespace)
        pod["spec"] = security_settings_only(pod["spec"])
        with contextlib.suppress(Failure):  # The result is already marked as not verified.
            violations = self._dry_runs.violations_of_variant(lambda: self._dry_runs.send_pod(pod)) or []
            self._result.findings += filter(is_about_stated_value, as_findings(violations, pod))

    def _add_object_warnings(self, for_object: DryRunResult, for_pod: DryRunResult) -> None:
        # Pod Security only warns of a workload. The pod's own dry-run says whether it is enforced.
        texts = [text for text in for_object.warnings if not text.startswith("would violate PodSecurity")]
        self._result.findings += _warnings([text for text in texts if text not in for_pod.warnings])

    def _add_object_refusals(self, violations: list[Violation]) -> list[Edit]:
        """For a policy that refuses the Deployment or Job itself. Returns the harmless edits that it asks for."""
        from kubectl_secure.repair.workloads import as_findings, find_all_refusals

        def dry_run(template: Object) -> list[Violation] | None:
            variant = self._workload.edited(Edit((key,), value) for key, value in template.items())
            return self._dry_runs.violations_of_variant(lambda: self._dry_runs.send_workload(variant))

        template = self._workload.template
        if not _has_named_containers(template):
            self._result.findings += as_findings(violations, template)
            return []
        refusals = find_all_refusals(template, violations, dry_run, self._dry_runs.evidence, self._uid)
        self._result.unverified = self._result.unverified or refusals.unverified
        self._result.findings += refusals.findings
        return refusals.edits

    def _add_pod_refusals(self, pod: Object, violations: list[Violation]) -> list[Edit]:
        """Returns the harmless edits that the refusals ask for."""
        from kubectl_secure.repair.workloads import Refusals, as_findings, find_all_refusals

        def dry_run(variant: Object) -> list[Violation] | None:
            found = self._dry_runs.violations_of_variant(lambda: self._dry_runs.send_pod(variant))
            return None if found is None else self._without_artifacts_of_dry_run(found)

        violations = self._without_artifacts_of_dry_run(violations)
        # A live check sends one dry-run for each workload, to spare the cluster's webhooks. Only a search can tell
        # whether a policy fails for every pod, or for want of a field in this one.
        if not violations or not (self._workload.origin or any(each.policy_error for each in violations)):
            refusals = Refusals(as_findings(violations, pod))
        elif not _has_named_containers(pod):
            refusals = Refusals(as_findings(violations, pod) + check_schema(self._workload))
        else:
            refusals = find_all_refusals(pod, violations, dry_run, self._dry_runs.evidence, self._uid)
        self._result.unverified = self._result.unverified or refusals.unverified

        # A rule that applies to workloads as well as to pods is reported once, for the pod.
        pod_rules = {_rule_key(finding) for finding in refusals.findings}
        others = [finding for finding in self._result.findings if _rule_key(finding) not in pod_rules]
        self._result.findings = refusals.findings + others
        return refusals.edits

    def _without_artifacts_of_dry_run(self, violations: list[Violation]) -> list[Violation]:
        """Drop the violations that the real pod may not meet with, and mark the result as not verified for them."""
        from kubectl_secure.repair.remedies import pointers, read

        omitted = {f"/spec/{name}" for name in self._dry_runs.omitted_fields}
        about_omitted = []
        about_creator = []
        for violation in violations:
            fields = pointers(read(violation))
            if omitted.intersection(fields):
                about_omitted.append(violation)
            # A workload's pod is sent with an owner, so a rule about owners must be about who creates the pod.
            if self._workload.kind != "Pod" and fields == ["/metadata/ownerReferences"]:
                about_creator.append(violation)
        if about_creator:
            self._result.unverified = f"{about_creator[0].rule} seems to admit only a controller; check it --as one"
        elif about_omitted:
            rule = about_omitted[0].rule
            self._result.unverified = f"{rule} refuses it for what had to be left out; install that first"
        return [violation for violation in violations if violation not in about_omitted + about_creator]

    def _add_admitted_pod(self, pod: Object, stored: Object, warnings: list[str]) -> None:
        self._result.findings += _warnings(warnings)
        sent = _with_null_items_empty(self._dry_runs.without_omitted_fields(pod))
        changes = mutations(sent, stored)
        if changes:
            self._result.findings.append(Finding("mutation", "", "admission " + "; ".join(changes), severity="note"))
        # A bare pod is created by the caller, as the dry-run was. Any other is created by a controller.
        if self._workload.kind != "Pod":
            self._verify_service_account_is_admitted(pod, stored)

    def _verify_service_account_is_admitted(self, pod: Object, stored: Object) -> None:
        """Mark the pass as not verified if it may rest on rights that the caller has and the service account lacks."""
        result = self._result
        caller = result.verified_as
        named = pod["spec"].get("serviceAccountName") or pod["spec"].get("serviceAccount") or "default"
        # An account that the input has yet to create was left out of the dry-run, but the real pod will have it.
        was_left_out = "serviceAccountName" in self._dry_runs.omitted_fields
        account = named if was_left_out else stored["spec"].get("serviceAccountName") or named
        user = account_user(result.namespace, account)
        if caller == user:
            return
        # Otherwise the policy may have judged another account: the default, or ours before a webhook replaced it.
        was_judged = account == named and not was_left_out
        for policy in CALLER_DEPENDENT_POLICIES:
            name = dig(stored, "metadata", "annotations", policy.annotation)
            if not name:
                continue
            if (was_judged and _was_admitted_for_account(policy, pod, stored)) or self._may_use(account, policy, name):
                result.verified_as = f"{caller}, with {user} allowed the same policy"
            else:
                reason = f"{policy.resource}/{name} may admit it only for {caller}"
                result.unverified = f"{reason}; check it with --as {user}"

    def _may_use(self, account: str, policy: CallerDependentPolicy, name: str) -> bool:
        use = Permission("use", policy.resource, policy.group)
        try:
            return account_is_allowed(self._client, self._result.namespace, account, use, name)
        except Failure:
            return False


def _was_admitted_for_account(policy: CallerDependentPolicy, sent: Object, stored: Object) -> bool:
    """An annotation that the manifest already had proves nothing, since an older server passes it through."""
    path = ("metadata", "annotations", policy.subject_annotation)
    return bool(dig(stored, *path) == "serviceaccount" and dig(sent, *path) != "serviceaccount")


def _can_be_sent(workload: Workload) -> bool:
    """Whether the fields that we change before sending have the right types. The server validates the rest."""
    if workload.embedded:
        spec = workload.template["spec"]
        return all(isinstance(spec.get(name) or [], list) for name in CONTAINER_LISTS)
    return isinstance(workload.manifest.get("metadata") or {}, dict)


def _has_named_containers(pod: Object) -> bool:
    """The search for further refusals needs them. Mutating admission can refuse a pod before it is validated."""
    return bool(dig(pod, "spec", "containers")) and all(dig(container, "name") for container in containers(pod))


def _with_null_items_empty(value: Any) -> Any:
    """The server reads a null in a list of objects as an empty object."""
    if isinstance(value, dict):
        return {key: _with_null_items_empty(item) for key, item in value.items()}
    if isinstance(value, list):
        return [{} if item is None else _with_null_items_empty(item) for item in value]
    return value


def _rule_key(finding: Finding) -> tuple[str, str]:
    """Kyverno copies a rule for pods to their controllers, under a name with a prefix."""
    return finding.engine, re.sub("autogen-(cronjob-)?", "", finding.rule)


def _warnings(texts: list[str]) -> list[Finding]:
    if not texts:
        return []
    from kubectl_secure.refusals.engines.gatekeeper import one_for_each_constraint
    from kubectl_secure.refusals.parse import parse_refusal
    from kubectl_secure.repair.remedies import pointers, read

    parsed = {text: parse_refusal(text) for text in texts}
    distinct = one_for_each_constraint([violation for violations in parsed.values() for violation in violations])
    findings = []
    for text, violations in parsed.items():
        if not violations:
            findings.append(Finding("server", "", text, severity="warning"))
        elif violations[0] in distinct:
            fields = dict.fromkeys(pointer for violation in violations for pointer in pointers(read(violation)))
            engine, policy = violations[0].engine, violations[0].policy
            findings.append(Finding(engine, policy, text, fields=tuple(fields), severity="warning"))
    return findings
