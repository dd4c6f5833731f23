"""Start a real Kyverno, and put a namespace under its policies."""

import base64
import contextlib
import secrets
import string
from collections.abc import Iterator

from tests.harness.admission import engine_process
from tests.harness.admission.engine_process import Program
from tests.harness.admission.policy_namespace import PolicyNamespace
from tests.harness.cluster import rbac
from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.local import free_ports
from tests.harness.cluster.waiting import wait_until

NAME = "Kyverno"
POLICY_WEBHOOK = "validate-policy.kyverno.svc"
ACCOUNT = "system:serviceaccount:kyverno:kyverno"
PLURALS = {
    "Policy": "kyverno.io/v1/policies",
    "ClusterPolicy": "kyverno.io/v1/clusterpolicies",
    "ValidatingPolicy": "policies.kyverno.io/v1/validatingpolicies",
    "NamespacedValidatingPolicy": "policies.kyverno.io/v1/namespacedvalidatingpolicies",
    "MutatingPolicy": "policies.kyverno.io/v1/mutatingpolicies",
}


def is_installed(cluster: Cluster) -> bool:
    return engine_process.has_webhook(cluster, POLICY_WEBHOOK)


@contextlib.contextmanager
def running(cluster: Cluster, program: Program) -> Iterator[None]:
    """The admission controller alone. Its webhooks outlive it, so the cluster is of no use afterwards."""
    kubeconfig = engine_process.service_account(cluster, "kyverno", "kyverno")
    engine_process.install_crds(cluster, program.crds)
    _configure(cluster)
    port, metrics_port = free_ports(2)
    flags = {
        "kubeconfig": kubeconfig,
        "serverIP": f"127.0.0.1:{port}",
        # Each of its three servers listens on every address by default. --disableMetrics does not close one.
        "webhookServerHost": "127.0.0.1",
        "webhookServerPort": port,
        "metricsHost": "127.0.0.1",
        "metricsPort": metrics_port,
        "controllerRuntimeMetricsAddress": 0,
        "disableMetrics": "true",
        "caSecretName": "authority",
        "tlsSecretName": "server",
        "admissionReports": "false",
        "omitEvents": "PolicyApplied,PolicySkipped",  # As its Helm chart does.
        "backgroundServiceAccountName": ACCOUNT,
        "reportsServiceAccountName": ACCOUNT,
    }
    names = ("KYVERNO_NAMESPACE", "KYVERNO_SERVICEACCOUNT_NAME", "KYVERNO_DEPLOYMENT", "KYVERNO_POD_NAME")
    environment = dict.fromkeys(names, "kyverno") | {"INIT_CONFIG": "settings", "METRICS_CONFIG": "metrics"}

    def is_ready() -> bool:
        authority = cluster.request("GET", "/api/v1/namespaces/kyverno/secrets/authority")
        if not (authority.ok and is_installed(cluster)):
            return False
        ca_file = cluster.directory / "kyverno-ca.crt"
        ca_file.write_bytes(base64.b64decode(authority.json()["data"]["tls.crt"]))
        return engine_process.answers(f"https://127.0.0.1:{port}/health/readiness", ca_file)

    command = [program.path, *(f"--{name}={value}" for name, value in flags.items())]
    with engine_process.serving(cluster, "kyverno", command, environment, is_ready):
        yield


def _configure(cluster: Cluster) -> None:
    """As with the Helm chart, nodes and Events are exempt, and `view` and `edit` may read a namespace's policies."""
    exempt = {"excludeGroups": "system:nodes", "resourceFilters": "[Event,*,*] [*/*,kyverno,*] [Pod/binding,*,*]"}
    for name, data in (("settings", exempt), ("metrics", {})):
        cluster.api("POST", "/api/v1/namespaces/kyverno/configmaps", {"metadata": {"name": name}, "data": data})
    read = {"apiGroups": ["kyverno.io", "policies.kyverno.io"], "resources": ["*"], "verbs": ["get", "list"]}
    metadata = {"name": "read-kyverno-policies", "labels": {f"{rbac.GROUP}/aggregate-to-view": "true"}}
    roles = rbac.path("roles", None)
    cluster.api("POST", roles, {"metadata": metadata, "rules": [read]})
    wait_until(lambda: read in cluster.api("GET", f"{roles}/edit")["rules"])


class KyvernoNamespace(PolicyNamespace):
    """Each policy is in force when its method returns, under a name that says nothing of its purpose.

    The user may read the namespaced kinds, and not the others. Each policy also acts on one ConfigMap, which has the
    policy's name: a dry-run of that shows when the policy is in force, whatever it does with pods.
    """

    def validate(self, rules: dict[str, dict], *, kind: str = "Policy", action: str = "Enforce") -> str:
        """`rules` maps a rule's name to its body, less `match`. Returns the policy's name."""
        name = _word()
        self.replace_rules(name, rules, kind=kind, action=action)
        return name

    def replace_rules(self, name: str, rules: dict[str, dict], *, kind: str = "Policy", action: str) -> None:
        mark = _word()
        canary = {"validate": {"failureAction": "Enforce", "message": mark, "deny": {}}}
        with_action = {
            rule: body | {"validate": body["validate"] | {"failureAction": action}} for rule, body in rules.items()
        }
        self._put(kind, name, self._rules_spec(kind, name, with_action, canary), mark)

    def mutate(self, rules: dict[str, dict]) -> str:
        """A ClusterPolicy."""
        name, mark = _word(), _word()
        canary = {"mutate": {"patchStrategicMerge": {"data": {"mark": mark}}}}
        self._put("ClusterPolicy", name, self._rules_spec("ClusterPolicy", name, rules, canary), mark)
        return name

    def validating_policy(self, expression: str, message: str, *, kind: str = "NamespacedValidatingPolicy") -> str:
        name, mark = _word(), _word()
        validations = [
            {"expression": "object.kind == 'Pod'", "message": mark},
            {"expression": expression, "message": message},
        ]
        spec = {"matchConstraints": self._constraints(name), "validationActions": ["Deny"], "validations": validations}
        self._put(kind, name, spec, mark)
        return name

    def mutating_policy(self, patches: str) -> str:
        """`patches` is CEL that gives a list of JSONPatch."""
        name, mark = _word(), _word()
        canary = f"[JSONPatch{{op: 'add', path: '/data', value: {{'mark': '{mark}'}}}}]"
        mutation = {
            "patchType": "JSONPatch",
            "jsonPatch": {"expression": f"object.kind == 'Pod' ? {patches} : {canary}"},
        }
        self._put("MutatingPolicy", name, {"matchConstraints": self._constraints(name), "mutations": [mutation]}, mark)
        return name

    def violation_events(self, policy: str) -> list[dict]:
        """The Events that a Policy's refusals of pods have left so far."""

        def events(kind: str) -> list[dict]:
            selector = f"reason=PolicyViolation,involvedObject.name={policy}"
            listed = self.cluster.api("GET", f"{self.namespace.path}/events?fieldSelector={selector}")["items"]
            return [event for event in listed if event["related"]["kind"] == kind]

        # Kyverno writes Events from a queue, with several workers. Once those of ten later refusals are written, so
        # are the earlier ones.
        earlier = len(events("ConfigMap"))
        for _ in range(10):
            self._dry_run_create("configmaps", policy)
        wait_until(lambda: len(events("ConfigMap")) >= earlier + 10)
        return events("Pod")

    def _rules_spec(self, kind: str, name: str, rules: dict[str, dict], canary: dict) -> dict:
        here = {"namespaces": [self.namespace.name]} if kind == "ClusterPolicy" else {}

        def match(**resources: list[str]) -> dict:
            return {"match": {"any": [{"resources": resources | here}]}}

        for_pods = [{"name": rule} | match(kinds=["Pod"], operations=["CREATE"]) | body for rule, body in rules.items()]
        for_canary = {"name": "canary"} | match(kinds=["ConfigMap"], names=[name]) | canary
        return {"background": False, "rules": [*for_pods, for_canary]}

    def _constraints(self, name: str) -> dict:
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
        return {
            "resourceRules": [
                rule | {"resources": ["pods"]},
                rule | {"resources": ["configmaps"], "resourceNames": [name]},
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace.name}},
        }

    def _put(self, kind: str, name: str, spec: dict, mark: str) -> None:
        api_version, _, plural = PLURALS[kind].rpartition("/")
        is_namespaced = kind == "Policy" or kind.startswith("Namespaced")
        scope = f"namespaces/{self.namespace.name}/" if is_namespaced else ""
        collection = f"/apis/{api_version}/{scope}{plural}"
        if self.cluster.request("GET", f"{collection}/{name}").ok:
            self.cluster.api("PATCH", f"{collection}/{name}", {"spec": spec})
        else:
            self.create(collection, {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
        wait_until(lambda: mark in self._dry_run_create("configmaps", name), 60)


def _word() -> str:
    """It has no digits, which the plugin could take for a value that the policy wants."""
    return "".join(secrets.choice(string.ascii_lowercase) for _ in range(12))
