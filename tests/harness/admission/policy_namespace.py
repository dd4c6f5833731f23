"""A namespace as its administrator configures it, and what the plugin makes of that."""

import contextlib
import json
import secrets
from dataclasses import dataclass

from kubernetes.utils import parse_quantity

from tests.harness.cluster.namespace import Namespace
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.webhook import Judge, Webhook

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
SHELL = ("shell", "--dry-run=server", "-ojson")
RUN = ("run", "web", "--image=lab.invalid/numeric:1")
DRY_RUN = (*RUN, "--dry-run=server", "-ojson")


def each(condition: str) -> str:
    return f"object.spec.containers.all(c, {condition})"


def container(pod: dict) -> dict:
    return pod["spec"]["containers"][0]


def pod_level(pod: dict, field: str):
    return pod["spec"].get("securityContext", {}).get(field)


def effective(pod: dict, field: str):
    """A container's security setting wins over the pod's."""
    return container(pod).get("securityContext", {}).get(field, pod_level(pod, field))


def amount(pod: dict, side: str, resource: str):
    text = container(pod).get("resources", {}).get(side, {}).get(resource)
    return None if text is None else parse_quantity(text)


def probes(pod: dict) -> set[str]:
    return {key for key in container(pod) if key.endswith("Probe")}


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str
    report: dict

    @property
    def pod(self) -> dict:
        return json.loads(self.stdout)

    @property
    def repairs(self) -> list[dict]:
        return self.report["repairs"]

    @property
    def engines(self) -> set[str]:
        return {repair["engine"] for repair in self.repairs}

    @property
    def hints(self) -> str:
        return "\n".join(self.report["hints"])


class PolicyNamespace:
    """Each policy is in force when its method returns."""

    def __init__(self, namespace: Namespace, at_close: contextlib.ExitStack) -> None:
        self.namespace, self.cluster, self._at_close = namespace, namespace.cluster, at_close

    def vap(self, expression: str, message: str | None = None, **validation: str) -> str:
        """Returns the policy's name, which says nothing of its purpose."""
        return self._bind({"resources": ["pods"]}, {"expression": expression, "message": message, **validation})

    def stream_vap(self, *verbs: str, message: str, expression: str = "false") -> str:
        """A policy on exec or attach, which by default refuses every one. Returns its name."""
        streams = {"operations": ["CONNECT"], "resources": [f"pods/{verb}" for verb in verbs]}
        return self._bind(streams, {"expression": expression, "message": message})

    def _bind(self, matched: dict, validation: dict) -> str:
        name = f"p{secrets.token_hex(4)}"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
        canary = rule | {"resources": ["configmaps"], "resourceNames": [name]}
        policy = {
            "matchConstraints": {"resourceRules": [rule | matched, canary]},
            "validations": [{"expression": "request.kind.kind != 'ConfigMap'"}, validation],
        }
        here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace.name}}}
        binding = {"policyName": name, "validationActions": ["Deny"], "matchResources": here}
        self.create(f"{ADMISSION}/validatingadmissionpolicies", {"metadata": {"name": name}, "spec": policy})
        self.create(f"{ADMISSION}/validatingadmissionpolicybindings", {"metadata": {"name": name}, "spec": binding})
        wait_until(lambda: "denied request" in self._dry_run_create("configmaps", name))
        return name

    def quota(self, hard: dict[str, str]) -> None:
        quota = {"metadata": {"name": "budget"}, "spec": {"hard": hard | {"secrets": "0"}}}
        self.cluster.api("POST", f"{self.namespace.path}/resourcequotas", quota)
        wait_until(lambda: "exceeded quota" in self._dry_run_create("secrets", "canary"))

    def limit_range(self, *limits: dict) -> None:
        """Admission asks etcd when it knows of none, so the first one needs no wait."""
        limit_range = {"metadata": {"name": "bounds"}, "spec": {"limits": limits}}
        self.cluster.api("POST", f"{self.namespace.path}/limitranges", limit_range)

    def webhook(self, review: Judge, *, namespace: str | None = None, **options) -> Webhook:
        return self._at_close.enter_context(Webhook(self.cluster, namespace or self.namespace.name, review, **options))

    def create(self, collection: str, document: dict) -> None:
        self.cluster.api("POST", collection, document)
        self._at_close.callback(self.cluster.request, "DELETE", f"{collection}/{document['metadata']['name']}")

    def add_other_pod(self, name: str, user: int, resources: dict | None = None) -> None:
        """Someone else's pod. No node suits it, so it takes no room on ours."""
        hardened = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        app = {"name": "app", "image": "lab.invalid/distroless:1", "securityContext": hardened, "resources": resources}
        context = dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), user)
        context |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        spec = {"containers": [app], "securityContext": context, "nodeSelector": {"pool": "absent"}}
        self.cluster.api("POST", f"{self.namespace.path}/pods", {"metadata": {"name": name}, "spec": spec})

    def jobs(self) -> list[dict]:
        return self.cluster.api("GET", f"/apis/batch/v1/namespaces/{self.namespace.name}/jobs")["items"]

    def secure(self, command: str, *args: str, through=None, **options) -> Outcome:
        namespace = self.namespace.through(through) if through else self.namespace
        done = namespace.secure(command, "--report=report.json", *args, **options)
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        report = json.loads((namespace.home / "report.json").read_text())
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode(), report)

    def admitted(self, *args: str, **options) -> Outcome:
        """It succeeds, and tells the user and the report of the same repairs."""
        outcome = self.secure(*args or SHELL, **options)
        assert outcome.code == 0, outcome.stderr
        said = [line for line in outcome.stderr.splitlines() if line.startswith("repaired: ")]
        assert len(said) == len(outcome.repairs), outcome.stderr
        assert all(repair["change"] and repair["engine"] for repair in outcome.repairs)
        return outcome

    def refused(self, *args: str, **options) -> Outcome:
        """It ends in 77, having made nothing."""
        before = len(self.namespace.pods())
        outcome = self.secure(*args or SHELL, **options)
        assert (outcome.code, outcome.report["outcome"], outcome.stdout) == (77, "refused", ""), outcome.stderr
        assert (len(self.namespace.pods()), self.jobs()) == (before, [])
        return outcome

    def _dry_run_create(self, resource: str, name: str) -> str:
        path = f"{self.namespace.path}/{resource}?dryRun=All"
        return self.cluster.request("POST", path, {"metadata": {"name": name}}).text
