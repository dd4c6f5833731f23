"""The dry-runs for one workload: the object itself, and the pod that it would make."""

import contextlib
import functools
import re
from collections.abc import Callable
from dataclasses import replace

from kubectl_secure.api.client import Client, Object, Reply, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.check.server_version import ServerVersion
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.workload import KINDS, Workload
from kubectl_secure.pod_security.levels import parse_level
from kubectl_secure.podspec.controllers import as_new
from kubectl_secure.refusals.violation import Violation

_ABSENT = re.compile(
    r'(serviceaccount) "([^"]+)" not found|no (PriorityClass) with name (\S+)|(RuntimeClass) "([^"]+)" not found'
)
_FIELDS = {
    "serviceaccount": ("serviceAccountName", "serviceAccount"),
    "priorityclass": ("priorityClassName", "priority"),
    "runtimeclass": ("runtimeClassName",),
}
_IMMUTABLE = ("Pod", "Job")


class Invalid(Exception):
    """The server's own checks refuse it, before or apart from any policy."""


class Trial:
    """Each method gives the server's reply, or the violations. It raises Failure when there is no verdict."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        defined: set[tuple[str, str, str]],
        pace: Callable[[], None],
        version: ServerVersion,
    ) -> None:
        self._client, self._namespace, self._defined, self._pace = client, namespace, defined, pace
        self._version = version
        # By the rule that refused them: the method, path and body of each request, oldest first.
        self._refused: dict[str, list[tuple[str, str, Object]]] = {}
        self.left_out: list[str] = []
        self.notes: list[Finding] = []

    def of_object(self, workload: Workload) -> Reply | list[Violation]:
        api, plural, _ = KINDS[workload.kind]
        if workload.manifest.get("apiVersion") != api:
            raise Invalid(f"{workload.kind} is served as {api}, and not as {workload.manifest.get('apiVersion')}")
        path, manifest = api_path(plural, self._namespace, api=api), as_new(workload.manifest, self._namespace)
        if workload.kind == "Job" and dig(workload.manifest, "metadata", "uid"):
            manifest = _renamed(manifest, self._namespace)
        try:
            return self._send("POST", path, manifest)
        except ApiError as error:
            if error.code != 409:
                raise
        if workload.kind in _IMMUTABLE:  # A change to one of these means a new one.
            return self._send("POST", path, _renamed(manifest, self._namespace))
        return self._send("PUT", api_path(plural, self._namespace, workload.name, api), manifest)

    def of_pod(self, pod: Object) -> Reply | list[Violation]:
        path = api_path("pods", self._namespace)
        try:
            return self._send("POST", path, pod)
        except ApiError as error:
            if error.code != 409:
                raise
        return self._send("POST", path, _renamed(pod, self._namespace))

    def find_doubt(self) -> str:
        """Send again the first and last request that each rule refused. Says why, if one is no longer refused."""
        requests: list[tuple[str, tuple[str, str, Object]]] = []
        for rule, refused in self._refused.items():
            for request in (refused[0], refused[-1]):
                if all(request != earlier for _, earlier in requests):
                    requests.append((rule, request))
        for rule, request in requests:
            try:
                if self.violations(functools.partial(self._send, *request)) != []:
                    continue
            except Failure as error:
                # A conflict with an object of the same name comes after admission.
                if not (isinstance(error, ApiError) and error.code == 409):
                    return error.message
            return f"{rule} refused it, and then the server admitted the same request; a webhook may be failing open"
        return ""

    def violations(self, attempt: Callable[[], Reply | list[Violation]]) -> list[Violation] | None:
        """For an object of our making: None if it is invalid, and no note of it is kept."""
        notes = list(self.notes)
        try:
            answer = attempt()
        except Invalid:
            return None
        finally:
            self.notes = notes
        return [] if isinstance(answer, Reply) else answer

    def _send(self, method: str, path: str, manifest: Object) -> Reply | list[Violation]:
        if self.left_out and manifest["kind"] == "Pod":
            manifest = manifest | {"spec": {k: v for k, v in manifest["spec"].items() if k not in self.left_out}}
        self._pace()
        try:
            return self._client.write(method, path, manifest, dry_run=True)
        except ApiError as error:
            if self._will_exist(error.message):
                return self._send(method, path, manifest)
            violations = self._violations(error)
        for violation in violations:
            self._refused.setdefault(violation.rule, []).append((method, path, manifest))
        return violations

    def _will_exist(self, message: str) -> bool:
        """A chart may define what its pods name. That is not there until the chart is installed."""
        match = _ABSENT.search(message)
        kind, name = filter(None, match.groups()) if match else ("", "")
        where = self._namespace if kind == "serviceaccount" else ""
        if (kind.lower(), where, name) not in self._defined or _FIELDS[kind.lower()][0] in self.left_out:
            return False
        self.left_out += _FIELDS[kind.lower()]
        self._note(kind, f"{kind} {name} is defined in the input and not yet in the cluster, so it was left out")
        return True

    def _violations(self, error: ApiError) -> list[Violation]:
        from kubectl_secure.refusals.parse import parse_refusal

        violations = parse_refusal(error.message, error.causes)
        if not violations:
            refused = error.code == 403 and "being terminated" not in error.message
            if error.from_server and (refused or error.code in (400, 422)):
                raise Invalid(error.message) from error
            raise error
        first = violations[0]
        if first.outage or first.engine == "rbac":
            raise Unavailable(first.message) from error
        if first.engine == "quota" and first.message.startswith("exceeded"):
            # Quota is the last to judge, so all else has passed.
            self._note_quota(first)
            return []
        return [self._at_server_version(violation) for violation in violations]

    def _at_server_version(self, violation: Violation) -> Violation:
        """Pod Security's checks are redone here to find the lines, at the version that the server used."""
        if violation.engine == "psa":
            with contextlib.suppress(ValueError, Unavailable):  # The refusal holds whether or not we can do that.
                return replace(violation, policy=str(self._version.enforced(parse_level(violation.policy))))
        return violation

    def _note_quota(self, violation: Violation) -> None:
        from kubectl_secure.refusals.engines.quota import exceeds_whole_quota

        if not exceeds_whole_quota(violation.message):
            self._note("quota", f"it would not fit in the quota today: {violation.message}")
        elif all(note.engine != "quota" for note in self.notes):
            remedy = "One pod asks for more than the whole quota. Ask for less, or have the quota raised."
            self.notes.append(Finding("quota", violation.policy, violation.message, remedy))

    def _note(self, rule: str, message: str) -> None:
        if all(note.rule != rule for note in self.notes):
            self.notes.append(Finding("server", rule, message, severity="note"))


def _renamed(manifest: Object, namespace: str) -> Object:
    """An exported Job carries the selector and labels that the server made from its old name and UID."""
    manifest = as_new(manifest, namespace, rename=True)
    if manifest["kind"] == "Job" and manifest["spec"].get("selector"):
        return manifest | {"spec": manifest["spec"] | {"manualSelector": True}}
    return manifest
