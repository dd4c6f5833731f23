"""What the user may read that bears on a refusal: the policy itself, and the objects of the namespace."""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.podspec.draft import LABELS
from kubectl_secure.refusals import policies
from kubectl_secure.refusals.policies import PolicyEvidence
from kubectl_secure.refusals.reading import Refusal, read_violation
from kubectl_secure.refusals.requirement import Requirement
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.fields.table import FIELDS

T = TypeVar("T")

_MAX_LISTED = 200
_ID_FIELDS = ("runAsUser", "runAsGroup", "fsGroup")
_ADMISSION = "admissionregistration.k8s.io/v1"
_CLASS_APIS = {"priorityclasses": "scheduling.k8s.io/v1", "runtimeclasses": "node.k8s.io/v1"}
_CONSTRAINTS = "constraints.gatekeeper.sh/v1beta1"
# Its version differs between releases of Kyverno.
_KYVERNO_CEL_GROUP = "policies.kyverno.io"
# OpenShift writes each as FIRST/COUNT or FIRST-LAST.
_OPENSHIFT_RANGES = {"runAsUser": "openshift.io/sa.scc.uid-range", "fsGroup": "openshift.io/sa.scc.supplemental-groups"}


class Evidence:
    """Each thing is fetched once, and only when needed. What cannot be read is ignored. Safe between threads."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._lock = threading.Lock()
        self._fetched: dict[object, Background[Any]] = {}
        # The collections in which the user may not read, so that no other object of them is asked for.
        self._forbidden: set[str] = set()

    def read(self, violations: Sequence[Violation]) -> list[Refusal]:
        self._list("limitranges")
        found = [self._once(violation, partial(self._policy_of, violation)) for violation in violations]
        pairs = zip(violations, found, strict=True)
        return [read_violation(violation, FIELDS, policy.result()) for violation, policy in pairs]

    def usual_ids(self) -> dict[str, int]:
        """Those on which all the namespace's pods agree, or else the first of the ranges that OpenShift gives it."""
        pods, namespace = self._list("pods"), self._fetch(api_path("namespaces", name=self._namespace))
        ids = {}
        for name, annotation in _OPENSHIFT_RANGES.items():
            first = re.match(r"\d{1,10}", dig(namespace.result(), "metadata", "annotations", annotation) or "")
            if first:
                ids[name] = int(first[0])
        # Pods that this plugin made may be older than the policy, so they do not count.
        others = [pod for pod in _items(pods) if not LABELS.items() <= (pod["metadata"].get("labels") or {}).items()]
        for name in _ID_FIELDS:
            values = {dig(pod, "spec", "securityContext", name) for pod in others} - {None}
            if len(values) == 1 and 0 not in values:
                ids[name] = values.pop()
        return ids

    def service_accounts(self) -> list[str]:
        names = [account["metadata"]["name"] for account in _items(self._list("serviceaccounts"))]
        return [name for name in names if name != "default"]

    def classes(self, plural: str) -> list[str]:
        listing = self._fetch(api_path(plural, api=_CLASS_APIS[plural]), query={"limit": str(_MAX_LISTED)})
        return [each["metadata"]["name"] for each in _items(listing)]

    def standing_requirements(self) -> list[Requirement]:
        return [bound for each in _items(self._list("limitranges")) for bound in policies.limit_range_bounds(each)]

    def _policy_of(self, violation: Violation) -> PolicyEvidence | None:
        if not violation.policy:
            return None
        if violation.engine == "kyverno":
            return self._kyverno(violation)
        if violation.engine == "gatekeeper":
            return self._gatekeeper(violation)
        if violation.engine == "vap" and not violation.is_formal:
            return self._validating_admission_policy(violation)
        if violation.engine == "quota" and violation.message.startswith("exceeded"):
            quota = self._get("resourcequotas", self._namespace, violation.policy, "v1").result()
            return policies.quota_scopes(quota) if quota else None
        return None

    def _kyverno(self, violation: Violation) -> PolicyEvidence | None:
        name, _, rule = violation.policy.rpartition("/")
        name = name.rpartition("/")[2]
        if not name:
            return self._kyverno_cel(rule, violation)
        policy = self._namespaced_or_not("policies", "clusterpolicies", name, "kyverno.io/v1")
        if not policy:
            return None
        config_maps = []
        for entry in policies.find_kyverno_rule(policy, rule).get("context") or []:
            reference = entry.get("configMap") or {}
            namespace = reference.get("namespace") or "default"
            if reference.get("name"):
                namespace = self._namespace if "{{" in namespace else namespace
                config_maps.append(self._get("configmaps", namespace, reference["name"], "v1").result() or {})
        return policies.kyverno_rule(policy, rule, config_maps)

    def _kyverno_cel(self, name: str, violation: Violation) -> PolicyEvidence | None:
        api = dig(self._fetch(f"/apis/{_KYVERNO_CEL_GROUP}").result(), "preferredVersion", "groupVersion")
        policy = api and self._namespaced_or_not("namespacedvalidatingpolicies", "validatingpolicies", name, api)
        return policies.cel_policy(policy["spec"], violation.message) if policy else None

    def _gatekeeper(self, violation: Violation) -> PolicyEvidence | None:
        """A refusal names the constraint and not its kind, unless it came through a generated policy."""
        kinds = [violation.generated_policy.removeprefix("gatekeeper-")]
        if not violation.generated_policy:
            served = dig(self._fetch(f"/apis/{_CONSTRAINTS}").result(), "resources") or []
            kinds = [each["name"] for each in served if "/" not in each["name"]]
        for kind in kinds:
            constraint = self._get(kind, None, violation.policy, _CONSTRAINTS).result()
            if constraint:
                return policies.gatekeeper_constraint(constraint)
            # Roles grant the constraints of all kinds together.
            if api_path(kind, api=_CONSTRAINTS) in self._forbidden:
                break
        return None

    def _validating_admission_policy(self, violation: Violation) -> PolicyEvidence | None:
        policy = self._get("validatingadmissionpolicies", None, violation.policy, _ADMISSION).result()
        if not policy:
            return None
        evidence = policies.cel_policy(policy["spec"], violation.message, self._parameters(policy, violation))
        # With an error, the expression is in the message already.
        return replace(evidence, text="") if violation.policy_error else evidence

    def _parameters(self, policy: Object, violation: Violation) -> Object | None:
        kind = dig(policy, "spec", "paramKind")
        if not kind or not violation.binding:
            return None
        binding = self._get("validatingadmissionpolicybindings", None, violation.binding, _ADMISSION).result()
        reference = dig(binding, "spec", "paramRef") or {}
        api = kind["apiVersion"]
        served = dig(self._fetch(f"/{'apis' if '/' in api else 'api'}/{api}").result(), "resources") or []
        resource = next((each for each in served if each["kind"] == kind["kind"] and "/" not in each["name"]), None)
        if not resource or not reference.get("name"):
            return None
        namespace = (reference.get("namespace") or self._namespace) if resource["namespaced"] else None
        return self._get(resource["name"], namespace, reference["name"], api).result()

    def _namespaced_or_not(self, namespaced: str, cluster_wide: str, name: str, api: str) -> Object | None:
        own, shared = self._get(namespaced, self._namespace, name, api), self._get(cluster_wide, None, name, api)
        return own.result() or shared.result()

    def _list(self, plural: str) -> Background[Object | None]:
        return self._fetch(api_path(plural, self._namespace), query={"limit": str(_MAX_LISTED)})

    def _get(self, plural: str, namespace: str | None, name: str, api: str) -> Background[Object | None]:
        collection = api_path(plural, namespace, api=api)
        # The name comes from a message or a policy, and may be a template or worse.
        if collection in self._forbidden or not re.fullmatch(r"[a-z0-9][\w.:-]{0,252}", name):
            return Background(lambda: None)
        return self._fetch(api_path(plural, namespace, name, api), collection)

    def _fetch(self, path: str, collection: str = "", query: dict[str, str] | None = None) -> Background[Object | None]:
        def get() -> Object | None:
            try:
                return self._client.get(path, query)
            except Failure as error:
                if isinstance(error, ApiError) and error.code == 403:
                    self._forbidden.add(collection)
                return None

        return self._once(path, get)

    def _once(self, key: object, call: Callable[[], T]) -> Background[T]:
        with self._lock:
            if key not in self._fetched:
                self._fetched[key] = Background(call)
            return self._fetched[key]


def _items(listing: Background[Object | None]) -> list[Object]:
    return dig(listing.result(), "items") or []
