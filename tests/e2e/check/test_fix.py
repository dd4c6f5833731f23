"""`fix` with kubectl's kustomize, and on public workloads, against the real API server."""

import shutil

import pytest
import yaml

from kubectl_secure.manifests.files import read_manifests
from tests.harness.sample_workloads import POD_YAML
from tests.harness.shared_data import shared


def test_each_kustomization_is_printed(namespace):
    for name in "ab":
        (namespace.home / name).mkdir()
        (namespace.home / name / "pod.yaml").write_text(POD_YAML)
        (namespace.home / name / "kustomization.yaml").write_text(f"namePrefix: {name}-\nresources: [pod.yaml]\n")
    done = namespace.secure("fix", "--uid=9", "-k", "a", "-k", "b")
    pods = [
        (pod["metadata"]["name"], pod["spec"]["securityContext"]["runAsUser"])
        for pod in yaml.safe_load_all(done.stdout)
    ]
    assert (done.returncode, pods) == (0, [("a-web", 9), ("b-web", 9)])


@pytest.mark.parametrize("mode", [["--offline"], []], ids=["offline", "online"])
def test_public_workloads_that_are_edited_are_admitted(namespace, mode):
    copies = []
    for source in read_manifests([str(shared("data/workloads"))], recursive=True):
        if source.workloads and not source.errors:
            copies.append(shutil.copyfile(source.path, namespace.home / f"{len(copies)}.yaml"))
    before = {
        (each.origin.file, each.origin.document): each.manifest
        for source in read_manifests(map(str, copies))
        for each in source.workloads
    }
    mode = [*mode, "--uid=1000", "--fs-group=1000"]
    done = namespace.secure("fix", *mode, "--write", "-f", namespace.home)
    assert done.returncode == 77
    assert b"read back" not in done.stderr
    assert namespace.secure("fix", *mode, "-f", namespace.home).stdout == b""

    admitted = 0
    for workload in (each for source in read_manifests(map(str, copies)) for each in source.workloads):
        if workload.manifest == before[workload.origin.file, workload.origin.document]:
            continue
        place = f"{workload.origin.file}:{workload.origin.line('')}"
        # The test's namespace has none of the accounts and classes that these name, nor the claims a controller adds.
        foreign = ("serviceAccount", "serviceAccountName", "priorityClassName", "runtimeClassName")
        spec = {key: value for key, value in workload.template["spec"].items() if key not in foreign}
        for claim in workload.manifest["spec"].get("volumeClaimTemplates", []):
            name = claim["metadata"]["name"]
            spec["volumes"] = [each for each in spec.get("volumes", []) if each["name"] != name]
            spec["volumes"].append({"name": name, "emptyDir": {}})
        body = {"metadata": {"name": "fixed"}, "spec": spec}
        answer = namespace.cluster.request("POST", f"{namespace.path}/pods?dryRun=All", body)
        assert answer.status_code == 201, (place, answer.text)
        admitted += 1
    assert admitted >= 20
