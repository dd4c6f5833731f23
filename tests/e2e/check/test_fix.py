import shutil
import subprocess

import pytest
import yaml

from kubectl_secure.check.fix.edit import Change
from kubectl_secure.check.fix.edit_source import revise
from kubectl_secure.errors import Unavailable
from kubectl_secure.manifests.sources import read_sources
from kubectl_secure.objects.findings import Edit
from tests.harness.shared_data import shared

POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web # é\nspec:\n  containers:\n  - name: web\n    image: nginx\n"
FIXED = f"""{POD}\
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
"""


def test_a_filter_prints_the_stream(workstation):
    done = workstation("fix", "--offline", "--uid=image", input=POD.encode())
    assert (done.returncode, done.stdout.decode()) == (0, FIXED)


@pytest.mark.parametrize("data", [POD.encode() + b"---\na: [\n", POD.encode("latin-1"), b"a: b\n"])
def test_a_filter_passes_unusable_input_through(workstation, data):
    done = workstation("fix", "-f", "-", input=data)
    assert (done.returncode, done.stdout) == (65, data)


@pytest.mark.parametrize("tool", [["patch", "-p0"], ["git", "apply"]])
def test_the_diff_applies(workstation, tool):
    file = workstation.home / "my app" / "pod.yaml"
    file.parent.mkdir()
    file.write_text(POD)
    diff = workstation("fix", "--offline", "--uid=image", "-f", file).stdout
    assert file.read_text() == POD
    subprocess.run(tool, input=diff, cwd=workstation.home, check=True)
    assert file.read_text() == FIXED


def test_write_keeps_the_link_the_mode_and_the_encoding(workstation):
    file, link, broken = workstation.home / "real", workstation.home / "pod.yaml", workstation.home / "bad.yaml"
    file.write_text(POD, "utf-16")
    file.chmod(0o640)
    link.symlink_to(file)
    broken.write_text(POD + "---\n[")
    done = workstation("fix", "--offline", "--uid=image", "--write", "-f", ".")
    assert (done.returncode, done.stdout, broken.read_text()) == (65, b"", POD + "---\n[")
    assert (link.is_symlink(), file.stat().st_mode & 0o777, file.read_bytes()) == (True, 0o640, FIXED.encode("utf-16"))


def test_a_file_that_changed_meanwhile_is_left(tmp_path):
    file = tmp_path / "pod.yaml"
    file.write_text(POD)
    [source] = read_sources([str(file)])
    revision = revise(source, [Change(source.workloads[0], [Edit(("spec", "hostPID"), False)])])
    file.write_text("theirs")
    with pytest.raises(Unavailable, match="changed meanwhile"):
        revision.save()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_no_diff_is_offered_for_a_file_that_patch_cannot_change(workstation):
    (workstation.home / "pod.yaml").write_text(POD, "utf-16")
    done = workstation("fix", "--offline", "--uid=image", "-f", "pod.yaml")
    assert (done.returncode, done.stdout, b"use --write" in done.stderr) == (69, b"", True)


def test_a_workload_that_would_still_fail_is_left_as_it_is(workstation):
    text = f"{POD}  hostNetwork: true\n".encode()
    done = workstation("fix", "--offline", "--uid=9", input=text)
    assert (done.returncode, done.stdout) == (77, text)
    assert b"it would still fail hostNamespaces" in done.stderr


def test_a_workload_gets_none_of_its_edits_if_one_cannot_be_written(workstation):
    shared = {"name": "c", "image": "i", "securityContext": {"runAsUser": 5}}
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": n}, "spec": {"containers": [shared]}} for n in "ab"
    ]
    text = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": pods}).encode()
    done = workstation("fix", "--offline", input=text)
    assert (done.returncode, done.stdout, done.stderr.count(b"not edited: the anchor")) == (77, text, 2)


def test_each_kustomization_is_printed(namespace):
    for name in "ab":
        (namespace.home / name).mkdir()
        (namespace.home / name / "pod.yaml").write_text(POD)
        (namespace.home / name / "kustomization.yaml").write_text(f"namePrefix: {name}-\nresources: [pod.yaml]\n")
    done = namespace.secure("fix", "--uid=9", "-k", "a", "-k", "b")
    pods = [
        (pod["metadata"]["name"], pod["spec"]["securityContext"]["runAsUser"])
        for pod in yaml.safe_load_all(done.stdout)
    ]
    assert (done.returncode, pods) == (0, [("a-web", 9), ("b-web", 9)])


@pytest.mark.parametrize(
    "words", ["-k . --write", "-f - --write", "-f - -f a", "--level baseline", "--uid 0", "--uid me", "--fs-group -1"]
)
def test_flags_that_cannot_be_honoured_are_refused(workstation, words):
    assert workstation("fix", *words.split()).returncode == 64


@pytest.mark.parametrize("mode", [["--offline"], []], ids=["offline", "online"])
def test_public_workloads_that_are_edited_are_admitted(namespace, mode):
    copies = []
    for source in read_sources([str(shared("data/workloads"))], recursive=True):
        if source.workloads and not source.errors:
            copies.append(shutil.copyfile(source.path, namespace.home / f"{len(copies)}.yaml"))
    before = {
        (each.origin.file, each.origin.document): each.manifest
        for source in read_sources(map(str, copies))
        for each in source.workloads
    }
    mode = [*mode, "--uid=1000", "--fs-group=1000"]
    done = namespace.secure("fix", *mode, "--write", "-f", namespace.home)
    assert done.returncode == 77
    assert b"read back" not in done.stderr
    assert namespace.secure("fix", *mode, "-f", namespace.home).stdout == b""

    admitted = 0
    for workload in (each for source in read_sources(map(str, copies)) for each in source.workloads):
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
