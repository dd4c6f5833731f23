import shutil
import subprocess

import pytest
import yaml

from kubectl_secure.errors import Unavailable
from kubectl_secure.manifests.edit import Change
from kubectl_secure.manifests.edit_source import revise
from kubectl_secure.manifests.sources import read_sources
from kubectl_secure.policy.finding import Edit
from tests.shared import shared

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


def test_a_filter_prints_the_stream_and_says_what_depends_on_the_image(offline):
    done = offline("fix", "--offline", input=POD.encode())
    assert (done.returncode, done.stdout.decode()) == (0, FIXED)
    assert b"numeric user" in done.stderr and b"dropped capability" in done.stderr


@pytest.mark.parametrize("data", [POD.encode() + b"---\na: [\n", POD.encode("latin-1"), b"a: b\n"])
def test_a_filter_passes_unusable_input_through(offline, data):
    done = offline("fix", "-f", "-", input=data)
    assert (done.returncode, done.stdout) == (65, data)


@pytest.mark.parametrize("tool", [["patch", "-p0"], ["git", "apply"]])
def test_the_diff_applies(offline, tool):
    file = offline.home / "my app" / "pod.yaml"
    file.parent.mkdir()
    file.write_text(POD)
    diff = offline("fix", "--offline", "-f", file).stdout
    assert file.read_text() == POD
    subprocess.run(tool, input=diff, cwd=offline.home, check=True)
    assert file.read_text() == FIXED


def test_write_keeps_the_link_the_mode_and_the_encoding(offline):
    file, link, broken = offline.home / "real", offline.home / "pod.yaml", offline.home / "bad.yaml"
    file.write_text(POD, "utf-16")
    file.chmod(0o640)
    link.symlink_to(file)
    broken.write_text(POD + "---\n[")
    done = offline("fix", "--offline", "--write", "-f", ".")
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


def test_what_a_workload_may_need_stays_a_finding(offline):
    done = offline("fix", "--offline", input=f"{POD}  hostNetwork: true\n".encode())
    assert done.returncode == 77
    assert b"hostNetwork: true" in done.stdout and b"hostNetwork" in done.stderr


@pytest.mark.parametrize(("own", "expected"), [("{}", 9), ("{runAsUser: 5}", None), ("{runAsNonRoot: false}", None)])
def test_uid_is_only_for_pods_that_need_one(offline, own, expected):
    done = offline("fix", "--offline", "--uid=9", input=f"{POD}    securityContext: {own}\n".encode())
    context = yaml.safe_load(done.stdout)["spec"]["securityContext"]
    assert (context.get("runAsUser"), context.get("runAsGroup")) == (expected, expected)
    assert b"numeric user" not in done.stderr


@pytest.mark.parametrize("words", ["-k . --write", "-f - --write", "-f - -f a", "--level baseline", "--uid 0"])
def test_flags_that_cannot_be_honoured_are_refused(offline, words):
    assert offline("fix", *words.split()).returncode == 64


@pytest.mark.parametrize("mode", [["--offline"], []], ids=["offline", "online"])
def test_public_workloads_reported_as_fixed_are_admitted(space, mode):
    copies = []
    for source in read_sources([str(shared("data/workloads"))], recursive=True):
        if source.workloads and not source.errors:
            copies.append(shutil.copyfile(source.path, space.home / f"{len(copies)}.yaml"))
    before = {each.origin.file: each.manifest for source in read_sources(map(str, copies)) for each in source.workloads}
    done = space.secure("fix", *mode, "--write", "-f", space.home)
    assert done.returncode == 77
    assert b"not edited" not in done.stderr
    assert space.secure("fix", *mode, "-f", space.home).stdout == b""

    reported = b" ".join(done.stderr.split()).decode()
    admitted = 0
    for workload in (each for source in read_sources(map(str, copies)) for each in source.workloads):
        place = f"{workload.origin.file}:{workload.origin.line('')} "
        verdict = reported.partition(place)[0].split()[-2] if place in reported else "PASS"
        if verdict != "PASS" or workload.manifest == before[workload.origin.file]:
            continue
        # The test's namespace has none of the accounts and classes that these name, nor the claims a controller adds.
        foreign = ("serviceAccount", "serviceAccountName", "priorityClassName", "runtimeClassName")
        spec = {key: value for key, value in workload.template["spec"].items() if key not in foreign}
        for claim in workload.manifest["spec"].get("volumeClaimTemplates", []):
            name = claim["metadata"]["name"]
            spec["volumes"] = [each for each in spec.get("volumes", []) if each["name"] != name]
            spec["volumes"].append({"name": name, "emptyDir": {}})
        body = {"metadata": {"name": "fixed"}, "spec": spec}
        answer = space.cluster.request("POST", f"{space.path}/pods?dryRun=All", body)
        assert answer.status_code == 201, (place, answer.text)
        admitted += 1
    assert admitted >= 20
