"""What the user may read that bears on a refusal: a Kyverno policy's pattern, and the namespace's other pods."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.refusals.violation import Violation

_MAX_PODS_READ = 200
_ANCHOR = re.compile(r"([=X^<+]?)\((.*)\)")
_IDS = {"uid": "runAsUser", "gid": "runAsGroup", "fsGroup": "fsGroup"}


class Evidence:
    """Each thing is fetched at most once, and only when needed. What cannot be read is ignored."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._policies: dict[str, Object | None] = {}

    @cached_property
    def namespace_ids(self) -> dict[str, int]:
        """The pod-level, non-zero IDs on which all the admitted pods that state them agree."""
        pods: list[Object] = []
        with contextlib.suppress(Failure):
            pods = (
                self._client.get(api_path("pods", self._namespace), {"limit": str(_MAX_PODS_READ)}).get("items") or []
            )
        # Pods that this plugin made may be older than the policy, so they do not count.
        others = [
            pod for pod in pods if dig(pod, "metadata", "labels", "app.kubernetes.io/managed-by") != "kubectl-secure"
        ]
        agreed = {}
        for setting, field in _IDS.items():
            values = {dig(pod, "spec", "securityContext", field) for pod in others} - {None}
            if len(values) == 1 and (value := values.pop()):
                agreed[setting] = value
        return agreed

    def enrich(self, violation: Violation) -> Violation:
        """A Kyverno pattern's refusal gives the path, and never the value that it wants there."""
        if violation.engine != "kyverno" or "failed at path" not in violation.message:
            return violation
        name, _, rule = violation.policy.rpartition("/")
        policy = self._policy(name.rpartition("/")[2]) if name else None
        return (
            replace(violation, evidence=_pattern_requirements(policy, rule, violation.paths)) if policy else violation
        )

    def _policy(self, name: str) -> Object | None:
        if name not in self._policies:
            self._policies[name] = None
            with contextlib.suppress(Failure):
                own = self._client.find(api_path("policies", self._namespace, name, "kyverno.io/v1"))
                self._policies[name] = own or self._client.find(
                    api_path("clusterpolicies", None, name, "kyverno.io/v1")
                )
        return self._policies[name]


def _pattern_requirements(policy: Object, rule_name: str, paths: Sequence[str]) -> str:
    """What the rule's pattern requires at the paths that failed. The pattern is quoted, and never evaluated.

    The result is text such as `securityContext.runAsUser must be 54005;`, which is then read as a refusal is.
    """
    rules = dig(policy, "spec", "rules") or []
    rule = next((rule for rule in rules if dig(rule, "name") == rule_name.removeprefix("autogen-")), None)
    patterns = [dig(rule, "validate", "pattern"), *(dig(rule, "validate", "anyPattern") or [])]
    failed = [re.sub(r"/\d+(?=/|$)", "", path) for path in paths]
    statements = []
    for path, anchor, value in (leaf for pattern in patterns if pattern for leaf in _leaves(pattern, "", "")):
        # `=(field)` binds only a field that is present, so it is at fault only when the path names it.
        if path in failed or (anchor != "=" and any(path.startswith(f"{parent}/") for parent in failed)):
            field = ".".join(path.split("/")[-3:])
            statements.append(f"{field} must not be set;" if anchor == "X" else f"{field} must be {value};")
    return " ".join(dict.fromkeys(statements))


def _leaves(node: Any, path: str, anchor: str) -> Iterator[tuple[str, str, Any]]:
    if isinstance(node, dict):
        for key, value in node.items():
            match = _ANCHOR.fullmatch(key)
            if not match or match[1] not in ("", "<"):  # These two anchors are conditions, and require nothing.
                yield from _leaves(value, f"{path}/{match[2] if match else key}", match[1] if match else "")
    elif isinstance(node, list):
        for item in node:
            yield from _leaves(item, path, anchor)
    elif "{{" not in str(node):
        yield path, anchor, node
