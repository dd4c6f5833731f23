"""Webhooks that answer in the wire formats of engines which the test cluster does not run.

Kyverno's is that of 1.19.0, and Gatekeeper's that of 3.23.0.
"""

import json
import math
from collections.abc import Callable, Iterable

import yaml

from tests.harness.admission.policy_namespace import PolicyNamespace, container, effective, pod_level
from tests.harness.cluster.messages import Reply
from tests.harness.cluster.proxy import Proxy
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.webhook import Verdict, Webhook, deny

Rule = tuple[Callable[[dict], object], str]
"""Whether a pod complies, and what is said if it does not. NAME stands for the container's name."""

GATEKEEPER = "validation.gatekeeper.sh"
KYVERNO = "validate.kyverno.svc-fail"


def _broken(pod: dict, rules: dict[str, Rule]) -> dict[str, str]:
    name = container(pod)["name"]
    return {key: text.replace("NAME", name) for key, (complies, text) in rules.items() if not complies(pod)}


def gatekeeper_denial(violations: Iterable[tuple[str, str]]) -> Verdict:
    """Each violation is a constraint's name and its message."""
    lines = [f"[{constraint}] {text}" for constraint, text in violations]
    return deny("\n".join(lines), code=403, reason="Forbidden")


def gatekeeper(policy_namespace: PolicyNamespace, rules: dict[str, Rule]) -> Webhook:
    def review(pod):
        broken = _broken(pod, rules)
        return gatekeeper_denial(broken.items()) if broken else None

    return policy_namespace.webhook(review, name=GATEKEEPER)


def azure_policy(policy_namespace: PolicyNamespace, rules: dict[str, Rule]) -> Webhook:
    return gatekeeper(
        policy_namespace, {f"azurepolicy-{key}-5d1c07be93a4f6e2b810": rule for key, rule in rules.items()}
    )


def kubewarden(policy_namespace: PolicyNamespace, rules: dict[str, Rule]) -> None:
    """One webhook a policy."""
    for key, rule in rules.items():
        custom_webhook(policy_namespace, {key: rule}, name=f"clusterwide-{key}.kubewarden.admission")


def gke_warden(policy_namespace: PolicyNamespace, rules: dict[str, Rule]) -> Webhook:
    def review(pod):
        details = {f"[denied by {constraint}]": [text] for constraint, text in _broken(pod, rules).items()}
        message = (
            "GKE Warden rejected the request because it violates one or more constraints.\n"
            f"Violations details: {json.dumps(details, separators=(',', ':'))}\n"
            "Requested by user: 'maria@example.com', groups: 'system:authenticated'."
        )
        return deny(message, code=400, reason="GKE Warden constraints violations") if details else None

    return policy_namespace.webhook(review, name="warden-validating.common-webhooks.networking.gke.io")


def custom_webhook(policy_namespace: PolicyNamespace, rules: dict[str, Rule], **options) -> Webhook:
    """A webhook of no known engine. It gives the message of the first rule that is broken, and nothing else."""
    return policy_namespace.webhook(lambda pod: next(map(deny, _broken(pod, rules).values()), None), **options)


def openshift(policy_namespace: PolicyNamespace, first: int, proxy: Proxy | None = None) -> None:
    """`restricted-v2`: it fills in the IDs that are unset, and refuses those outside the namespace's block.

    The real one is part of the API server, so its refusals name no webhook. Given a proxy, they come from there.
    """
    last = first + 9999

    def fill_in(pod):
        if effective(pod, "runAsUser") is None:
            container(pod)["securityContext"]["runAsUser"] = first
        pod["spec"]["securityContext"].setdefault("fsGroup", first)

    def review(pod):
        user, group, errors = effective(pod, "runAsUser"), pod_level(pod, "fsGroup"), []
        if group != first:
            errors += [
                f".spec.securityContext.fsGroup: Invalid value: []int64{{{group}}}: {group} is not an allowed group"
            ]
        if not first <= user <= last:
            errors += [f".containers[0].runAsUser: Invalid value: {user}: must be in the ranges: [{first}, {last}]"]
        unusable = [
            f'provider "{name}": Forbidden: not usable by user or serviceaccount' for name in ("anyuid", "privileged")
        ]
        items = ", ".join([unusable[0], *(f"provider restricted-v2: {error}" for error in errors), unusable[1]])
        message = f"unable to validate against any security context constraint: [{items}]"
        return deny(message, code=403, reason="Forbidden") if errors else None

    def in_the_server(request):
        if request.line.partition("?")[0] != f"POST {policy_namespace.namespace.path}/pods":
            return None
        pod = json.loads(request.body)
        fill_in(pod)
        if not (verdict := review(pod)):
            return None
        message = f'pods "{pod["metadata"]["name"]}" is forbidden: {verdict.status["message"]}'
        return Reply(403, verdict.status | {"apiVersion": "v1", "kind": "Status", "message": message})

    if proxy:
        proxy.hooks.append(in_the_server)
    policy_namespace.webhook(fill_in, name="scc.security.example.com", mutating=True)
    policy_namespace.webhook(review, name="scc.security.example.com")


class _KyvernoDumper(yaml.SafeDumper):
    """Go's YAML encoder writes a text of several lines as a literal block."""

    def represent_str(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_KyvernoDumper.add_representer(str, _KyvernoDumper.represent_str)


def kyverno_blocked(pod: dict, failures: dict[str, dict[str, str]], *, folded: bool = False) -> Verdict:
    """`failures` holds a text for each policy and rule. Older versions than 1.19 have `folded` it at 80 columns."""
    resource = f"Pod/{pod['metadata']['namespace']}/{pod['metadata'].get('name', '')}"
    body = yaml.dump(failures, Dumper=_KyvernoDumper, width=80 if folded else math.inf, allow_unicode=True)
    return deny(f"\n\nresource {resource} was blocked due to the following policies \n\n{body}")


def kyverno_denial(pod: dict, policy: str, rule: str, message: str, path: str, *, folded: bool = False) -> Verdict:
    """The refusal of a pod that does not match a pattern."""
    sentence = message if message.endswith(".") else f"{message}."
    text = f"validation error: {sentence} rule {rule} failed at path {path}"
    return kyverno_blocked(pod, {policy: {rule: text}}, folded=folded)


def kyverno_review(
    pod: dict, policy: str, rule: str, pattern: dict, message: str, *, folded: bool = False
) -> Verdict | None:
    path = _mismatch(pod, pattern, "/")
    return kyverno_denial(pod, policy, rule, message, path, folded=folded) if path else None


def kyverno(
    policy_namespace: PolicyNamespace, pattern: dict, message: str, *, publish: str | None = None, folded: bool = False
) -> str:
    """Enforce a pattern, and return the policy's name. `publish` also stores it, as a kind that the user may read."""
    name, rule = f"workloads-{policy_namespace.namespace.name}", "validate-pod-settings"

    def review(pod):
        return kyverno_review(pod, name, rule, pattern, message, folded=folded)

    if publish:
        match = {"any": [{"resources": {"kinds": ["Pod"], "namespaces": [policy_namespace.namespace.name]}}]}
        rules = [{"name": rule, "match": match, "validate": {"message": message, "pattern": pattern}}]
        _publish(policy_namespace, publish, name, {"validationFailureAction": "Enforce", "rules": rules})
    policy_namespace.webhook(review, name=KYVERNO)
    return name


def _mismatch(value: object, pattern: object, path: str) -> str | None:
    """The first path that fails. Like Kyverno's, it stops at a missing parent."""
    if isinstance(pattern, dict) and isinstance(value, dict):
        inner = (_mismatch(value.get(key), pattern[key], f"{path}{key}/") for key in sorted(pattern))
    elif isinstance(pattern, list) and isinstance(value, list):
        inner = (_mismatch(item, pattern[0], f"{path}{index}/") for index, item in enumerate(value))
    else:
        return None if value == pattern or (pattern == "?*" and value) else path
    return next(filter(None, inner), None)


def _publish(policy_namespace: PolicyNamespace, kind: str, name: str, spec: dict) -> None:
    cluster_wide = kind == "ClusterPolicy"
    plural = "clusterpolicies" if cluster_wide else "policies"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "kyverno.io",
        "scope": "Cluster" if cluster_wide else "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    # Another test may have made it, or be using it, so it stays.
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    policy_namespace.cluster.request(
        "POST", definitions, {"metadata": {"name": f"{plural}.kyverno.io"}, "spec": definition}
    )
    collection = (
        f"/apis/kyverno.io/v1/{'' if cluster_wide else f'namespaces/{policy_namespace.namespace.name}/'}{plural}"
    )
    wait_until(lambda: policy_namespace.cluster.request("GET", collection).ok)
    policy_namespace.create(
        collection, {"apiVersion": "kyverno.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    )
    read = {"apiGroups": ["kyverno.io"], "resources": [plural], "verbs": ["get", "list"]}
    policy_namespace.namespace.grant([read], cluster_wide=cluster_wide)
