"""`fix` as a command, with no cluster: streams, diffs, --write and its flags."""

import subprocess

import pytest
import yaml

from kubectl_secure.check.fix.edit import Change, revise
from kubectl_secure.errors import Unavailable
from kubectl_secure.manifests.files import read_manifests
from kubectl_secure.objects.findings import Edit
from tests.harness.sample_workloads import POD_YAML

FIXED = f"""{POD_YAML}\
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
    done = workstation("fix", "--offline", "--uid=image", input=POD_YAML.encode())
    assert (done.returncode, done.stdout.decode()) == (0, FIXED)


@pytest.mark.parametrize("data", [POD_YAML.encode() + b"---\na: [\n", POD_YAML.encode("latin-1"), b"a: b\n"])
def test_a_filter_passes_unusable_input_through(workstation, data):
    done = workstation("fix", "-f", "-", input=data)
    assert (done.returncode, done.stdout) == (65, data)


@pytest.mark.parametrize("tool", [["patch", "-p0"], ["git", "apply"]])
def test_the_diff_applies(workstation, tool):
    file = workstation.home / "my app" / "pod.yaml"
    file.parent.mkdir()
    file.write_text(POD_YAML)
    diff = workstation("fix", "--offline", "--uid=image", "-f", file).stdout
    assert file.read_text() == POD_YAML
    subprocess.run(tool, input=diff, cwd=workstation.home, check=True)
    assert file.read_text() == FIXED


def test_write_keeps_the_link_the_mode_and_the_encoding(workstation):
    file, link, broken = workstation.home / "real", workstation.home / "pod.yaml", workstation.home / "bad.yaml"
    file.write_text(POD_YAML, "utf-16")
    file.chmod(0o640)
    link.symlink_to(file)
    broken.write_text(POD_YAML + "---\n[")
    done = workstation("fix", "--offline", "--uid=image", "--write", "-f", ".")
    assert (done.returncode, done.stdout, broken.read_text()) == (65, b"", POD_YAML + "---\n[")
    assert (link.is_symlink(), file.stat().st_mode & 0o777, file.read_bytes()) == (True, 0o640, FIXED.encode("utf-16"))


def test_a_file_that_changed_meanwhile_is_left(tmp_path):
    file = tmp_path / "pod.yaml"
    file.write_text(POD_YAML)
    [source] = read_manifests([str(file)])
    revision = revise(source, [Change(source.workloads[0], [Edit(("spec", "hostPID"), False)])])
    file.write_text("theirs")
    with pytest.raises(Unavailable, match="changed meanwhile"):
        revision.save()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_no_diff_is_offered_for_a_file_that_patch_cannot_change(workstation):
    (workstation.home / "pod.yaml").write_text(POD_YAML, "utf-16")
    done = workstation("fix", "--offline", "--uid=image", "-f", "pod.yaml")
    assert (done.returncode, done.stdout, b"use --write" in done.stderr) == (69, b"", True)


def test_a_workload_that_would_still_fail_is_left_as_it_is(workstation):
    text = f"{POD_YAML}  hostNetwork: true\n".encode()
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


@pytest.mark.parametrize(
    "words", ["-k . --write", "-f - --write", "-f - -f a", "--level baseline", "--uid 0", "--uid me", "--fs-group -1"]
)
def test_flags_that_cannot_be_honoured_are_refused(workstation, words):
    assert workstation("fix", *words.split()).returncode == 64
