"""`check` and `fix` against a cluster."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from kubectl_secure.api.client import Client, Object, Reply
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ReplyLost
from kubectl_secure.check.callers_rights import discount_callers_rights
from kubectl_secure.check.dry_run import Invalid, Trial
from kubectl_secure.check.fix.plan import Search
from kubectl_secure.check.partial_pods import is_stated
from kubectl_secure.check.schema import miscased_fields
from kubectl_secure.check.server_findings import add_about_object, as_warning, rule_of, schema_faults
from kubectl_secure.check.server_version import ServerVersion
from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.findings import Edit, Finding
from kubectl_secure.objects.fragments import security_settings_only
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.podspec.controllers import as_new, embedded_pod, pod_of
from kubectl_secure.podspec.mutations import mutations
from kubectl_secure.rbac.identity import caller_name
from kubectl_secure.refusals.violation import Violation

# The modules that read refusals are imported where they are used, since most runs meet none.

T = TypeVar("T")
R = TypeVar("R")
CONNECTIONS = 8


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order. Items are taken only as fast as they are done."""
    pool, pending = ThreadPoolExecutor(CONNECTIONS), deque[Future[R]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * CONNECTIONS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Judge:
    """Safe to share between threads. `rate` limits the dry-runs a second."""

    def __init__(self, client: Client, objects: Iterable[Object] = (), rate: float = 0) -> None:
        self._client, self._rate = client, rate
        self._caller = Background(lambda: caller_name(client))
        self._defined = {_key(each, client.target.namespace) for each in objects}
        self._turn, self._next_at = threading.Lock(), 0.0
        self._outage: Failure | None = None
        self.version = ServerVersion(client)

    @property
    def caller(self) -> str:
        return self._caller.result()

    def check(self, workload: Workload) -> Result:
        return self.examine(workload)[0]

    def search(self, workload: Workload, uid: int | None) -> Search:
        """The server refuses a misspelt value before any policy sees it, so those are put right first."""
        search = self._examine(workload, uid, deep=True)[0]
        harmless = [each for each in search.result.findings if each.engine == "schema" and each.harmless]
        spelling = [edit for finding in harmless for edit in finding.edits]
        if not spelling:
            return search
        respelt = self._examine(workload.edited(spelling), uid, deep=True)[0]
        return Search(search.result, spelling + respelt.edits, respelt.find_doubt)

    def examine(self, workload: Workload) -> tuple[Result, Object | None]:
        """The result, and the pod that the server would store if it admits one. A live workload is asked of once."""
        search, admitted = self._examine(workload, None, deep=workload.origin is not None)
        return search.result, admitted

    def _examine(self, workload: Workload, uid: int | None, *, deep: bool) -> tuple[Search, Object | None]:
        target = self._client.target
        result = Result(workload, verified_as=self.caller, namespace=workload.namespace or target.namespace)
        trial = Trial(self._client, result.namespace, self._defined, self._pace, self.version)
        admitted, edits = None, list[Edit]()
        try:
            if self._outage:
                raise self._outage
            if workload.origin and target.flags.namespace not in (None, "", result.namespace):
                result.unverified = f"its namespace is {result.namespace}, and -n says {target.flags.namespace}"
            else:
                admitted, edits = self._judge(result, trial, uid, deep)
        except Invalid as error:
            faults = schema_faults(workload)
            if workload.embedded and not faults:
                result.unverified = f"its pod is invalid unless its operator completes it: {error}"
                result.findings += _forbidden_settings(workload, trial, result.namespace)
            else:
                result.findings += [Finding("server", "invalid", str(error)), *faults]
        except (TypeError, AttributeError, KeyError):
            if not (faults := schema_faults(workload)):
                if not workload.embedded:
                    raise
                result.unverified = "its pod template does not have the shape of a pod"
            result.findings += faults
        except Failure as error:
            result.unverified = error.message
            if isinstance(error, ReplyLost) and isinstance(error.__cause__, TimeoutError):
                self._outage = error  # Or each of the rest would wait as long.
        result.findings += [finding for finding in miscased_fields(workload) if finding not in result.findings]
        result.findings += trial.notes
        return Search(result, edits, trial.find_doubt), admitted

    def _judge(self, result: Result, trial: Trial, uid: int | None, deep: bool) -> tuple[Object | None, list[Edit]]:
        workload, namespace = result.workload, result.namespace
        stored, answer, edits = workload.manifest, None, list[Edit]()
        if workload.origin and not workload.embedded:
            answer = trial.of_object(workload)
            stored = answer.body if isinstance(answer, Reply) else stored
        if workload.embedded:
            pod = embedded_pod(workload, namespace)
            answer = trial.of_pod(pod)
        elif workload.kind == "Pod" and answer is not None:
            pod = as_new(workload.manifest, namespace)
        else:
            pod, about_object = pod_of(stored, namespace), answer
            answer = trial.of_pod(pod)
            edits = add_about_object(result, trial, about_object, answer, uid)
        if isinstance(answer, Reply):
            sent = pod | {"spec": {key: value for key, value in pod["spec"].items() if key not in trial.left_out}}
            self._add_admitted(result, sent, answer)
            return answer.body, edits
        more = self._add_refused(result, trial, pod, answer, uid, deep) if answer else []
        return None, edits + [edit for edit in more if edit not in edits]

    def _add_admitted(self, result: Result, pod: Object, reply: Reply) -> None:
        result.findings += map(as_warning, reply.warnings)
        if changes := mutations(pod, reply.body):
            result.findings.append(Finding("mutation", "", "admission " + "; ".join(changes), severity="note"))
        discount_callers_rights(self._client, result, reply.body)

    def _add_refused(
        self, result: Result, trial: Trial, pod: Object, violations: list[Violation], uid: int | None, deep: bool
    ) -> list[Edit]:
        from kubectl_secure.refusals.prose import topics
        from kubectl_secure.repair.evidence import Evidence
        from kubectl_secure.repair.workload_search import Layers, as_findings, uncover

        evidence = Evidence(self._client, result.namespace)

        def theirs(found: list[Violation]) -> list[Violation]:
            stand_in = [
                v for v in found if trial.left_out and any(t.fields[0][6:] in trial.left_out for t in topics(v))
            ]
            if stand_in:
                result.unverified = f"{stand_in[0].rule} refuses it for what had to be left out; install that first"
            # Our pod has an owner, so such a rule must be about who creates it.
            by_caller = [v for v in found if result.workload.kind != "Pod" and [t.name for t in topics(v)] == ["owner"]]
            if by_caller:
                result.unverified = f"{by_caller[0].rule} seems to admit only a controller; check it --as one"
            return [evidence.enrich(violation) for violation in found if violation not in stand_in + by_caller]

        def ask(changed: Object) -> list[Violation] | None:
            found = trial.violations(lambda: trial.of_pod(changed))
            return found and theirs(found)

        violations = theirs(violations)
        layers = uncover(pod, violations, ask, uid) if deep else Layers(as_findings(violations, pod))
        # A rule that is applied to workloads as well as pods says the same twice.
        said = set(map(rule_of, layers.findings))
        result.findings = layers.findings + [each for each in result.findings if rule_of(each) not in said]
        return layers.edits

    def _pace(self) -> None:
        if self._rate:
            with self._turn:
                time.sleep(max(0.0, self._next_at - time.monotonic()))
                self._next_at = time.monotonic() + 1 / self._rate


def _forbidden_settings(workload: Workload, trial: Trial, namespace: str) -> list[Finding]:
    """Pod Security never sees an invalid pod, so ask again about its security settings alone."""
    from kubectl_secure.repair.workload_search import as_findings

    pod = embedded_pod(workload, namespace)
    pod["spec"] = security_settings_only(pod["spec"])
    with contextlib.suppress(Failure):  # The result is already marked as not verified.
        violations = trial.violations(lambda: trial.of_pod(pod)) or []
        return [finding for finding in as_findings(violations, pod) if is_stated(finding)]
    return []


def _key(manifest: Object, default_namespace: str) -> tuple[str, str, str]:
    kind = str(manifest.get("kind")).lower()
    namespace = dig(manifest, "metadata", "namespace") or default_namespace if kind == "serviceaccount" else ""
    return kind, str(namespace), str(dig(manifest, "metadata", "name"))
