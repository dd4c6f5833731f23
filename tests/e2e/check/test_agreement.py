"""The offline verdict against the real API server."""

import random
import re

import pytest
import yaml

from kubectl_secure.api.client import api_path
from kubectl_secure.check.schema.validation import check_schema
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.levels import check_pod, parse_level
from tests.harness.generated_pods import generate
from tests.harness.shared_data import shared

# How the server's message names each check.
REASONS = {
    "allowPrivilegeEscalation": "allowPrivilegeEscalation != false",
    "appArmorProfile": "forbidden AppArmor profile",
    "capabilities_baseline": "non-default capabilities",
    "capabilities_restricted": "unrestricted capabilities",
    "hostNamespaces": "host namespaces",
    "hostPathVolumes": "hostPath volumes",
    "hostPorts": "hostPort (",
    "hostProbesAndHostLifecycle": "probe or lifecycle host",
    "privileged": "privileged (",
    "procMount": "procMount (",
    "restrictedVolumes": "restricted volume types",
    "runAsNonRoot": "runAsNonRoot != true",
    "runAsUser": "runAsUser=0 (",
    "seLinuxOptions": "seLinuxOptions (",
    "seccompProfile": "seccompProfile (",
    "sysctls": "forbidden sysctls",
}


@pytest.mark.parametrize(
    "text",
    [f"baseline:v1.{minor}" for minor in (0, 19, 28, 31, 34)]
    + [f"restricted:v1.{minor}" for minor in (7, 18, 21, 22, 24, 25, 34)],
)
def test_generated_pods_break_the_same_checks_on_the_server_and_none_once_edited(make_namespace, text):
    level, rng = parse_level(text), random.Random(text)
    namespace = make_namespace(
        level=level.name, labels={"pod-security.kubernetes.io/enforce-version": f"v1.{level.minor}"}
    )

    def create(pod):
        return namespace.cluster.request("POST", f"{namespace.path}/pods?dryRun=All", pod)

    verdicts = []
    for _ in range(120):
        pod = generate(rng)
        answer, findings = create(pod), check_pod(pod, level)
        assert bool(check_schema(Workload(pod))) == (answer.status_code == 422), (pod, answer.text)
        if answer.status_code == 422:
            continue
        verdicts.append(answer.ok)
        message = "" if answer.ok else answer.json()["message"]
        assert answer.ok == (not findings), (pod, message)
        rules = {re.sub(r"(?<=seccompProfile)_.*", "", finding.rule) for finding in findings}
        assert rules == {rule for rule, reason in REASONS.items() if reason in message}, (pod, message)
        # No pod that says it is for Windows can meet the older versions of restricted.
        if findings and "os" not in pod["spec"]:
            fixed = create(Workload(pod).edited(edit for finding in findings for edit in finding.edits).manifest)
            assert fixed.ok, (pod, fixed.text)
    assert min(verdicts.count(True), verdicts.count(False)) >= 10


def test_the_schema_finds_nothing_in_real_workloads_that_the_server_accepts(make_namespace):
    namespace, accepted = make_namespace(level=None), 0
    for file in sorted(shared("data/workloads").rglob("*.y*ml")):
        try:
            documents = list(yaml.safe_load_all(file.read_text()))
        except yaml.YAMLError:
            continue
        for document in documents:
            if not isinstance(document, dict) or document.get("kind") not in WORKLOAD_KINDS:
                continue
            kind = WORKLOAD_KINDS[document["kind"]]
            document["metadata"].pop("namespace", None)
            path = api_path(kind.plural, namespace.name, api=kind.api_version)
            answer = namespace.cluster.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", document)
            findings = check_schema(Workload(document))
            if answer.ok:
                accepted += 1
                assert findings == [], file
            elif answer.status_code == 400:
                assert findings, (file, answer.text)
    assert accepted > 50
