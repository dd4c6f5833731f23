"""Files, folders and pipes become workloads that know their lines."""

import json
import os

import pytest

from kubectl_secure.manifests import files
from kubectl_secure.manifests.files import read_manifests

POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: café\nspec:\n  containers:\n  - name: a\n    image: b\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def read(folder):
    def read(content):
        (folder / "a.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return next(read_manifests(["a.yaml"]))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_a_file_encodes_back_to_its_bytes(read, encoding, bom):
    text = POD.replace("\n", "\r\n")
    source = read(data := (bom + text).encode(encoding))
    assert (source.text, source.encode(text), source.workloads[0].name) == (text, data, "café")
    assert source.objects[0].line("/spec/containers/0/image") == 8


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (POD.encode("latin-1"), "a.yaml:4: not UTF-8 text"),
        (POD.replace("café", "{{ .Values.name }}"), "a.yaml:4: this looks like a Helm template"),
        ("{{- if .Values.on }}\n" + POD + "{{- end }}\n", "a.yaml:1: this looks like a Helm template"),
        (POD.replace("apiVersion: v1\n", ""), "a.yaml:1: a Pod needs apiVersion: v1"),
        (POD.replace("Pod", "Deployment"), "a.yaml:1: a Deployment needs apiVersion: apps/v1"),
        (POD.replace("Pod", "pod"), "a.yaml:1: the kind 'pod' is spelled Pod"),
        (POD.replace("Pod", "Deploymnet"), "a.yaml:1: the kind 'Deploymnet' is spelled Deployment"),
        (POD.replace("kind", "Kind"), "a.yaml:1: this object has no kind"),
        (POD.replace("apiVersion: v1\nkind: Pod", "kind: Rollout"), "a.yaml:1: this object has no apiVersion"),
        (POD.replace("v1\nkind: Pod", "argoproj.io/v1alpha1"), "a.yaml:1: this object has no kind"),
        (POD + "  priority: .inf\n", "a.yaml:9: infinity"),
        ('[{"apiVersion": "v1", "kind": "Pod", "metadata": {}}]', "a.yaml:1: kubectl does not read a bare list"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, error):
    source = read(content)
    assert ([text[: len(error)] for text in source.errors], source.workloads) == ([error], [])


@pytest.mark.parametrize(
    "text",
    [
        "on: push\njobs: {a: !Ref b}\n",
        "- hosts: {{ all }}\n",
        "apiVersion: v2\nname: chart\n",
        "kind: Deployment\nreplicas: 1\n",
        "just text",
        "apiVersion: v1\nkind: Template\nmetadata: {}\n",
        "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: {}\n",
    ],
)
def test_other_yaml_is_ignored(read, text):
    source = read(text)
    assert (source.errors, source.workloads) == ([], [])


def test_the_documents_around_a_fault_are_read(read):
    source = read(f"{POD}---\na: b: c\n---\n{POD}")
    assert source.errors == ["a.yaml:10: mapping values are not allowed in this context"]
    assert [(found.document, found.line("")) for found in source.objects] == [(0, 1), (2, 12)]


def test_lines_follow_merges_and_repeated_keys(read):
    [found] = read(POD + "  x: &x\n    a/b: 1\n    c: 1\n  z:\n    <<: *x\n    c: 2\n    c: 3\n").objects
    fields = ["/spec/z/a~1b", "/spec/z/c", "/spec/z/absent", "/spec/containers/0/absent/x", "/spec/containers/7"]
    assert [found.line(field) for field in fields] == [10, 15, 12, 7, 6]


def test_nested_and_typed_lists(read):
    typed = {"apiVersion": "extensions/v1beta1", "kind": "DaemonSetList", "items": [{"spec": {}}]}
    items = [{"apiVersion": "v1", "kind": "Service"}, typed]
    source = read(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1))
    [workload] = source.workloads
    assert (len(source.objects), workload.kind, workload.origin.prefix) == (2, "DaemonSet", ("items", 1, "items", 0))
    assert source.text.splitlines()[workload.origin.line("/spec") - 1].strip() == '"spec": {}'


def test_folders(folder):
    for name in ("b.yml", "a.json", "c.txt", "sub/d.yaml", ".git/e.yaml"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(POD)
    os.mkfifo("pipe.yaml")
    os.symlink(folder, "sub/loop")
    os.symlink("b.yml", "same.yaml")
    os.symlink("self.yaml", "self.yaml")
    assert [source.name for source in read_manifests(["."])] == ["a.json", "b.yml", "self.yaml"]
    found = [(source.name, bool(source.errors)) for source in read_manifests(["c.txt", "."], recursive=True)]
    assert found == [("c.txt", False), ("a.json", False), ("b.yml", False), ("self.yaml", True), ("sub/d.yaml", False)]


def test_a_pipe_that_is_named_is_read():
    reader, writer = os.pipe()
    with open(reader):
        with open(writer, "wb") as pipe:
            pipe.write(POD.encode())
        assert len(next(read_manifests([f"/dev/fd/{reader}"])).workloads) == 1


def test_endless_and_missing_files(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    assert [source.errors for source in read_manifests(["/dev/zero", "absent"])] == [
        ["/dev/zero: larger than 1 MiB; split it into several files"],
        ["absent: cannot read it: No such file or directory"],
    ]
