"""Start a real Gatekeeper, and put a namespace under its constraints."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from tests.harness.admission import engine_process
from tests.harness.admission.engine_process import Program
from tests.harness.admission.plain_pod import dry_run_plain_pod
from tests.harness.admission.policy_namespace import ADMISSION, PolicyNamespace
from tests.harness.cluster import kubeconfig
from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.local import free_ports
from tests.harness.cluster.waiting import wait_until

NAME = "Gatekeeper"
WEBHOOK = "validation.gatekeeper.sh"
TEMPLATES = "/apis/templates.gatekeeper.sh/v1/constrainttemplates"
CONSTRAINTS_GROUP = "constraints.gatekeeper.sh"


def is_installed(cluster: Cluster) -> bool:
    return engine_process.has_webhook(cluster, WEBHOOK)


@contextlib.contextmanager
def running(cluster: Cluster, program: Program) -> Iterator[None]:
    """Its validating webhook, and the controller that generates ValidatingAdmissionPolicies."""
    account = engine_process.service_account(cluster, "gatekeeper-system", "gatekeeper-admin")
    engine_process.install_crds(cluster, program.crds)
    # The API server's own certificate names the loopback address, so it serves here too.
    certificates = cluster.directory / "gatekeeper-certificates"
    certificates.mkdir(0o700)
    for suffix in ("crt", "key"):
        shutil.copy(cluster.directory / f"server.{suffix}", certificates / f"tls.{suffix}")
    port, health_port = free_ports(2)
    flags = {
        # Its webhook and health servers listen on every address by default.
        "host": "127.0.0.1",
        "port": port,
        "health-addr": f"127.0.0.1:{health_port}",
        # It must have a metrics exporter, and the default one takes no address to listen on. This one only sends,
        # once a day, to Gatekeeper itself.
        "metrics-backend": "opentelemetry",
        "otlp-endpoint": f"127.0.0.1:{health_port}",
        "otlp-metric-interval": "24h",
        "cert-dir": certificates,
        "disable-cert-rotation": "true",
        "enable-external-data": "false",
        "debug-use-fake-pod": "true",
    }
    command = [program.path, *(f"--{name}={value}" for name, value in flags.items())]
    command += [f"--operation={operation}" for operation in ("webhook", "status", "generate")]
    environment = {"KUBECONFIG": str(account), "POD_NAMESPACE": "gatekeeper-system", "POD_NAME": "gatekeeper"}

    def is_ready() -> bool:
        return engine_process.answers(f"http://127.0.0.1:{health_port}/readyz")

    with engine_process.serving(cluster, "gatekeeper", command, environment, is_ready):
        _register(cluster, port)
        yield


def _register(cluster: Cluster, port: int) -> None:
    """The Helm chart's webhook fails open. This one fails closed, so that no test passes for want of an answer."""
    authority = kubeconfig.embed(cluster.ca_file)
    webhook = {
        "name": WEBHOOK,
        "clientConfig": {"url": f"https://127.0.0.1:{port}/v1/admit", "caBundle": authority},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
    }
    configuration = {"metadata": {"name": "gatekeeper-validating-webhook-configuration"}, "webhooks": [webhook]}
    cluster.api("POST", f"{ADMISSION}/validatingwebhookconfigurations", configuration)


@dataclass(frozen=True)
class Template:
    """A ConstraintTemplate that is installed."""

    kind: str
    generates_policy: bool


@contextlib.contextmanager
def template(cluster: Cluster, rego: str, validations: list[dict] | None = None) -> Iterator[Template]:
    """Given CEL `validations` beside the Rego, Gatekeeper generates a ValidatingAdmissionPolicy from them."""
    kind = f"Rule{secrets.token_hex(4)}"
    code = [{"engine": "Rego", "source": {"rego": f"package {kind.lower()}\n{rego}"}}]
    if validations:
        code.append({"engine": "K8sNativeValidation", "source": {"validations": validations}})
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    spec = {
        "crd": {"spec": {"names": {"kind": kind}, "validation": {"openAPIV3Schema": schema}}},
        "targets": [{"target": "admission.k8s.gatekeeper.sh", "code": code}],
    }
    document = {"apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "spec": spec}
    cluster.api("POST", TEMPLATES, document | {"metadata": {"name": kind.lower()}})
    try:
        wait_until(lambda: cluster.request("GET", _constraints_path(kind)).ok, 60)
        yield Template(kind, generates_policy=bool(validations))
    finally:
        cluster.request("DELETE", f"{TEMPLATES}/{kind.lower()}")


def _constraints_path(kind: str) -> str:
    return f"/apis/{CONSTRAINTS_GROUP}/v1beta1/{kind.lower()}"


class GatekeeperNamespace(PolicyNamespace):
    def constrain(self, template: Template, parameters: dict, *, action: str = "deny", readable: bool = False) -> str:
        """Returns the constraint's name once it is in force, which is when it objects to `plain_pod`.

        The API server stops at the first ValidatingAdmissionPolicy that denies, so add such a constraint last.
        """
        name = f"c{secrets.token_hex(4)}"
        match = {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}], "namespaces": [self.namespace.name]}
        spec = {"match": match, "parameters": parameters, "enforcementAction": action}
        document = {"apiVersion": f"{CONSTRAINTS_GROUP}/v1beta1", "kind": template.kind, "spec": spec}
        collection = _constraints_path(template.kind)
        self.create(collection, document | {"metadata": {"name": name}})
        if readable:
            read = {"apiGroups": [CONSTRAINTS_GROUP], "resources": ["*"], "verbs": ["get", "list"]}
            self.namespace.grant([read], cluster_wide=True)

        def is_enforced_by_the_webhook() -> bool:
            pods = self.cluster.api("GET", f"{collection}/{name}").get("status", {}).get("byPod", [])
            return bool(pods) and all(pod.get("enforced") for pod in pods)

        def objects_to_a_pod() -> bool:
            response = dry_run_plain_pod(self.namespace)
            said = response.text + response.headers.get("Warning", "")
            # The API server says so until it has discovered the constraint's kind.
            if "failed to configure" in said:
                return False
            return (f"-{name}'" if template.generates_policy else f"[{name}]") in said

        wait_until(is_enforced_by_the_webhook, 60)
        # Gatekeeper generates no binding in a template's first 30 s.
        wait_until(objects_to_a_pod, 120)
        return name
