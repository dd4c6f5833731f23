"""What the user may read that bears on a refusal: the policy's own pattern, and the namespace's other pods."""

import contextlib
from dataclasses import replace
from functools import cached_property

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import dig
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.kyverno_pattern import wanted_at

_PEERS = 200
_IDS = {"uid": "runAsUser", "gid": "runAsGroup", "fsGroup": "fsGroup"}


class Evidence:
    """Each thing is fetched at most once, and only when needed. What cannot be read is simply no evidence."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._policies: dict[str, Object | None] = {}

    @cached_property
    def peers(self) -> dict[str, int]:
        """The pod-level, non-zero IDs on which all the admitted pods that state them agree."""
        pods: list[Object] = []
        with contextlib.suppress(Failure):
            pods = self._client.get(api_path("pods", self._namespace), {"limit": str(_PEERS)}).get("items") or []
        # Our own may date from before the policy.
        others = [
            pod for pod in pods if dig(pod, "metadata", "labels", "app.kubernetes.io/managed-by") != "kubectl-secure"
        ]
        agreed = {}
        for knob, field in _IDS.items():
            values = {dig(pod, "spec", "securityContext", field) for pod in others} - {None}
            if len(values) == 1 and (value := values.pop()):
                agreed[knob] = value
        return agreed

    def enrich(self, violation: Violation) -> Violation:
        """A Kyverno pattern's refusal gives the path, and never the value that it wants there."""
        if violation.engine != "kyverno" or "failed at path" not in violation.message:
            return violation
        name, _, rule = violation.policy.rpartition("/")
        policy = self._policy(name.rpartition("/")[2]) if name else None
        return replace(violation, evidence=wanted_at(policy, rule, violation.paths)) if policy else violation

    def _policy(self, name: str) -> Object | None:
        if name not in self._policies:
            self._policies[name] = None
            with contextlib.suppress(Failure):
                own = self._client.find(api_path("policies", self._namespace, name, "kyverno.io/v1"))
                self._policies[name] = own or self._client.find(
                    api_path("clusterpolicies", None, name, "kyverno.io/v1")
                )
        return self._policies[name]
