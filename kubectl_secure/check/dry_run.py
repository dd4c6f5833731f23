"""Send a workload and its pod to the API server as dry-runs, and read the answers.

The modules that parse refusals are imported where they are used, since most runs meet none.
"""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.check.level_check import ServerVersion
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.levels import parse_level
from kubectl_secure.podspec.controllers import as_new
from kubectl_secure.refusals.violation import Violation

if TYPE_CHECKING:
    from kubectl_secure.repair.evidence import Evidence


@dataclass(frozen=True)
class _Dependency:
    """A kind of object that a pod names, and that must exist for the pod to be admitted."""

    # As the server writes it in the message.
    kind: str
    # The server's message when it does not exist. The group is its name.
    not_found: str
    # The fields of the pod's spec that refer to it.
    spec_fields: tuple[str, ...]
    namespaced: bool = False


_DEPENDENCIES = (
    _Dependency(
        "serviceaccount",
        r'serviceaccount "([^"]+)" not found',
        ("serviceAccountName", "serviceAccount"),
        namespaced=True,
    ),
    _Dependency("PriorityClass", r"no PriorityClass with name (\S+)", ("priorityClassName", "priority")),
    _Dependency("RuntimeClass", r'RuntimeClass "([^"]+)" not found', ("runtimeClassName",)),
)


class InvalidObject(Exception):
    """The server's own validation refuses the object, before or apart from any policy."""


@dataclass(frozen=True)
class DryRunResult:
    # The object as the server would store it. None if it was refused, or if only a full quota stopped it.
    stored: Object | None = None
    warnings: list[str] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)


@dataclass(frozen=True)
class _Request:
    method: str
    path: str
    body: Object


class DryRunServer:
    """What the dry-runs of all workloads share. Safe to share between threads."""

    def __init__(self, client: Client, input_objects: Iterable[Object], rate: float) -> None:
        """`rate` limits the dry-runs a second, and 0 is no limit."""
        self.client = client
        self.version = ServerVersion(client)
        self._rate = rate
        self._rate_lock = threading.Lock()
        self._next_request_at = 0.0
        self._evidence: dict[str, Evidence] = {}
        # The namespaces in which the input defines each object, by its lower-case kind and its name.
        self._input_namespaces: dict[tuple[str, str], set[str]] = {}
        for manifest in input_objects:
            key = (str(manifest.get("kind")).lower(), str(dig(manifest, "metadata", "name")))
            namespace = dig(manifest, "metadata", "namespace") or client.target.namespace
            self._input_namespaces.setdefault(key, set()).add(str(namespace))

    def evidence_for(self, namespace: str) -> "Evidence":
        """All the workloads of a namespace share what is read of its policies."""
        from kubectl_secure.repair.evidence import Evidence

        return self._evidence.setdefault(namespace, Evidence(self.client, namespace))

    def input_defines(self, kind: str, name: str, namespace: str | None) -> bool:
        """`namespace` is None for a cluster-scoped kind."""
        namespaces = self._input_namespaces.get((kind.lower(), name), set())
        return bool(namespaces) if namespace is None else namespace in namespaces

    def wait_for_rate_limit(self) -> None:
        if self._rate:
            with self._rate_lock:
                time.sleep(max(0.0, self._next_request_at - time.monotonic()))
                self._next_request_at = time.monotonic() + 1 / self._rate


class DryRuns:
    """The dry-runs for one workload. Each may raise InvalidObject, or Failure when the server gives no verdict."""

    def __init__(self, server: DryRunServer, namespace: str) -> None:
        self._server = server
        self._namespace = namespace
        # By the rule that refused them, oldest first.
        self._refused_requests: dict[str, list[_Request]] = {}
        # Fields of the pod's spec that are not sent, since they name what the input has yet to create.
        self.omitted_fields: list[str] = []
        # What was learnt on the way, about quota and omitted fields.
        self.notes: list[Finding] = []

    @property
    def evidence(self) -> "Evidence":
        return self._server.evidence_for(self._namespace)

    def send_workload(self, workload: Workload) -> DryRunResult:
        """Create it, or update it if it exists."""
        kind = WORKLOAD_KINDS[workload.kind]
        api_version = workload.manifest.get("apiVersion")
        if api_version != kind.api_version:
            raise InvalidObject(f"{kind.name} is served as {kind.api_version}, and not as {api_version}")
        manifest = as_new(workload.manifest, self._namespace)
        if kind.name == "Job" and dig(workload.manifest, "metadata", "uid"):
            manifest = self._with_generated_name(manifest)
        collection = api_path(kind.plural, self._namespace, api=kind.api_version)
        result = self._create_unless_exists(collection, manifest)
        if result:
            return result
        if kind.is_immutable:
            return self._send(_Request("POST", collection, self._with_generated_name(manifest)))
        path = api_path(kind.plural, self._namespace, workload.name, kind.api_version)
        return self._send(_Request("PUT", path, manifest))

    def send_pod(self, pod: Object) -> DryRunResult:
        collection = api_path("pods", self._namespace)
        result = self._create_unless_exists(collection, pod)
        return result or self._send(_Request("POST", collection, self._with_generated_name(pod)))

    def violations_of_variant(self, send: Callable[[], DryRunResult]) -> list[Violation] | None:
        """For an object that we changed, and so no note of it is kept. None if the server finds it invalid."""
        notes = list(self.notes)
        try:
            return send().violations
        except InvalidObject:
            return None
        finally:
            self.notes = notes

    def without_omitted_fields(self, pod: Object) -> Object:
        spec = {key: value for key, value in pod["spec"].items() if key not in self.omitted_fields}
        return pod | {"spec": spec}

    def recheck_refusals(self) -> str:
        """Send again the first and last request that each rule refused. Says why, if one is no longer refused."""
        requests: list[_Request] = []
        rules: list[str] = []
        for rule, refused in self._refused_requests.items():
            for request in (refused[0], refused[-1]):
                if request not in requests:
                    requests.append(request)
                    rules.append(rule)
        for rule, request in zip(rules, requests, strict=True):
            try:
                admitted = self._is_admitted(request)
            except Failure as error:
                return error.message
            if admitted:
                change = f"{rule} refused it, and then the server admitted the same request"
                return f"{change}; a webhook may be failing open"
        return ""

    def _is_admitted(self, request: _Request) -> bool:
        try:
            return self.violations_of_variant(lambda: self._send(request)) == []
        except ApiError as error:
            if error.code == 409:
                return True  # A conflict with an object of the same name is found after admission.
            raise

    def _create_unless_exists(self, collection: str, manifest: Object) -> DryRunResult | None:
        try:
            return self._send(_Request("POST", collection, manifest))
        except ApiError as error:
            if error.code == 409:
                return None
            raise

    def _with_generated_name(self, manifest: Object) -> Object:
        manifest = as_new(manifest, self._namespace, rename=True)
        # An exported Job carries the selector and labels that the server made from its old name and UID.
        if manifest["kind"] == "Job" and dig(manifest, "spec", "selector"):
            manifest["spec"] = manifest["spec"] | {"manualSelector": True}
        return manifest

    def _send(self, request: _Request) -> DryRunResult:
        if self.omitted_fields and request.body["kind"] == "Pod":
            request = replace(request, body=self.without_omitted_fields(request.body))
        self._server.wait_for_rate_limit()
        try:
            reply = self._server.client.write(request.method, request.path, request.body, dry_run=True)
        except ApiError as error:
            if self._omit_dependency_in_input(error.message):
                return self._send(request)
            violations = self._parse_violations(error)
            for violation in violations:
                self._refused_requests.setdefault(violation.rule, []).append(request)
            return DryRunResult(violations=violations)
        return DryRunResult(reply.body, reply.warnings)

    def _omit_dependency_in_input(self, message: str) -> bool:
        """A chart may define what its pods name, and that is not in the cluster until the chart is installed.

        If the message is about such an object, omits the fields that name it from now on, and returns True.
        """
        for dependency in _DEPENDENCIES:
            match = re.search(dependency.not_found, message)
            if not match or dependency.spec_fields[0] in self.omitted_fields:
                continue
            name = match[1]
            if self._server.input_defines(dependency.kind, name, self._namespace if dependency.namespaced else None):
                self.omitted_fields += dependency.spec_fields
                note = "is defined in the input and not yet in the cluster, so it was left out"
                self._note_once(dependency.kind, f"{dependency.kind} {name} {note}")
                return True
        return False

    def _parse_violations(self, error: ApiError) -> list[Violation]:
        from kubectl_secure.refusals.parse import parse_refusal

        violations = parse_refusal(error.message, error.causes)
        if not violations:
            forbidden = error.code == 403 and "being terminated" not in error.message
            if error.from_server and (forbidden or error.code in (400, 422)):
                raise InvalidObject(error.message) from error
            raise error
        first = violations[0]
        if first.outage or first.engine == "rbac":
            raise Unavailable(first.message) from error
        if first.engine == "quota" and first.message.startswith("exceeded"):
            # ResourceQuota is the last admission plugin, so all the others have passed it.
            self._note_quota(first)
            return []
        return [self._at_server_version(violation) for violation in violations]

    def _at_server_version(self, violation: Violation) -> Violation:
        """Pod Security's checks are redone here to find the lines, at the version that the server used."""
        if violation.engine == "psa":
            with contextlib.suppress(ValueError, Unavailable):  # The refusal holds whether or not we can do that.
                level = self._server.version.resolve_label(parse_level(violation.policy))
                return replace(violation, policy=str(level))
        return violation

    def _note_quota(self, violation: Violation) -> None:
        from kubectl_secure.refusals.engines.quota import exceeds_whole_quota

        if not exceeds_whole_quota(violation.message):
            self._note_once("quota", f"it would not fit in the quota today: {violation.message}")
        elif all(note.engine != "quota" for note in self.notes):
            remedy = "One pod asks for more than the whole quota. Ask for less, or have the quota raised."
            self.notes.append(Finding("quota", violation.policy, violation.message, remedy))

    def _note_once(self, rule: str, message: str) -> None:
        if all(note.rule != rule for note in self.notes):
            self.notes.append(Finding("server", rule, message, severity="note"))
