"""The editor alone: a text and edits in, a text out."""

import json
import random
import subprocess

import pytest
import yaml

from kubectl_secure.check.fix.edit import Change, revise
from kubectl_secure.check.offline import judge, offline_edits
from kubectl_secure.manifests.files import ManifestFile, parse_into
from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.levels import Level

HEAD = "apiVersion: v1\nkind: Pod\nmetadata: {name: é😀}\nspec:\n  containers:"
RESTRICTED = Level("restricted")


def at(*path, value=True, container=0):
    return Edit(("spec", "containers", container, *path), value)


def revised(text, edits_for):
    source = parse_into(ManifestFile("pod.yaml"), text.encode())
    assert not source.errors
    return revise(source, [Change(workload, list(edits_for(workload))) for workload in source.workloads])


def fixed(text):
    return revised(text, lambda workload: offline_edits(workload, RESTRICTED))


XY, BOTH = [at("x", "k")], [at("x", "k"), at("x", "k", container=1)]
STYLES = {
    "comments": ("\n  - a: 'b'  # c\n  # d\n", XY, "\n  - a: 'b'  # c\n    x:\n      k: true\n  # d\n"),
    "no last newline": ("\n  - a: b", XY, "\n  - a: b\n    x:\n      k: true"),
    "empty parent": ("\n  - x:  # c\n    a: b\n", XY, "\n  - x:  # c\n      k: true\n    a: b\n"),
    "null parent": ("\n  - x: ~\n", XY, "\n  - x:\n      k: true\n"),
    "braces parent": ("\n  - x: {} # c\n", XY, "\n  - x: # c\n      k: true\n"),
    "flow": (" [{a: b, }]\n", XY, " [{a: b, x: {k: true}, }]\n"),
    "null in flow": (" [{x: , a: b}]\n", XY, " [{x: {k: true}, a: b}]\n"),
    "indented list": ("\n    - a: b\n", [at("l", value=["A"])], "\n    - a: b\n      l:\n        - A\n"),
    "longer list": ("\n  - l:\n    - A # c\n", [at("l", value=["A", "B"])], "\n  - l:\n    - A # c\n    - B\n"),
    "longer flow list": ('\n  - l: ["A"]\n', [at("l", value=["A", "B"])], '\n  - l: ["A", "B"]\n'),
    "quotes": ("\n  - a: 'b' # c\n", [at("a", value="d")], "\n  - a: 'd' # c\n"),
    "zero is not false": ("\n  - a: 0\n", [at("a", value=False)], "\n  - a: false\n"),
    "removal": ("\n  - a: 1\n    b: 2\n    c: 3\n", [at("a", value=None), at("c", value=None)], "\n  - b: 2\n"),
    "block scalar": ("\n  - a: |\n      # t\n\n", [at("k")], "\n  - a: |\n      # t\n    k: true\n\n"),
    "kept lines": ("\n  - a: |+\n      t\n\n", [at("k")], "\n  - k: true\n    a: |+\n      t\n\n"),
    "unended scalar": ("\n  - a: >\n      t", [at("k")], "\n  - k: true\n    a: >\n      t"),
    "anchor edited once": ("\n  - x: &s {a: b}\n  - x: *s\n", BOTH, "\n  - x: &s {a: b, k: true}\n  - x: *s\n"),
    "alias overridden": (
        "\n  - x: &s {a: b}\n  - x: *s\n",
        BOTH[1:],
        "\n  - x: &s {a: b}\n  - x:\n      <<: *s\n      k: true\n",
    ),
    "alias spared": (
        "\n  - x: &s {a: b}\n  - x: *s\n",
        XY,
        "\n  - x: &s {a: b, k: true}\n  - x:\n      a: b\n",
    ),
    "merge": ("\n  - &c {a: b}\n  - <<: *c\n", BOTH, "\n  - &c {a: b, x: {k: true}}\n  - <<: *c\n"),
    "merge spared": ("\n  - &c {a: b}\n  - <<: *c\n", XY, "\n  - &c {a: b, x: {k: true}}\n  - a: b\n"),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "edits", "after"), STYLES.values(), ids=STYLES)
def test_only_the_edit_changes(before, edits, after, newline):
    other = "# ü\n---\n{a:   1}\n...\n---\n"
    revision = revised((other + HEAD + before).replace("\n", newline), lambda _: edits)
    assert revision.new.text == (other + HEAD + after).replace("\n", newline)


def pod(name, *containers):
    spec = {"containers": [{"name": f"c{n}", "image": "i", **more} for n, more in enumerate(containers)]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_a_json_stream_keeps_its_layout(indent):
    revision = fixed("\n".join(json.dumps(pod(name, {"args": ["😀"]}), indent=indent) for name in "ab"))
    assert [judge(workload, RESTRICTED).status for workload in revision.new.workloads] == ["pass", "pass"]
    assert revision.new.text == "\n".join(json.dumps(each.manifest, indent=indent) for each in revision.new.workloads)


def test_an_anchor_that_another_workload_shares_is_left():
    shared = {"securityContext": {"runAsUser": 5}}
    items = [pod("a", shared), pod("b", shared), pod("c", {})]
    revision = fixed(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}))
    assert [judge(workload, RESTRICTED).status for workload in revision.new.workloads] == ["fail", "fail", "pass"]
    assert all("&id001 is shared" in "".join(change.left) for change in revision.changes[:2])
    assert "securityContext: *id001\n" in revision.new.text


def test_a_text_that_would_read_back_wrong_is_kept():
    # kubectl lets a merge override the keys before it.
    revision = revised(HEAD + "\n  - a: 1\n    <<: {a: 2}\n", lambda _: [at("a", value=3)])
    assert revision.new.text == revision.old.text
    assert list(revision.changes[0].left) == ["the edited text would not read back as meant"]


def layout(rng):
    contexts = [None, {}, {"runAsUser": 7}, {"capabilities": None}, {"capabilities": {"drop": ["KILL"]}}]
    extras = [{"securityContext": each} for each in contexts] + [{}, {"args": ["é\nb\n", "c\n\n"]}, {"args": ["d\n"]}]
    manifest = pod("p", *(rng.choice(extras) | rng.choice(extras) for _ in range(rng.randint(1, 3))))
    indented = rng.random() < 0.5

    class Dumper(yaml.SafeDumper):
        def increase_indent(self, flow=False, indentless=False):
            return super().increase_indent(flow, indentless and not indented)

        def represent_scalar(self, tag, value, style=None):
            styles = ["|", ">", '"'] if "\n" in value else [None, None, "'", '"'] if tag.endswith("str") else [None]
            return super().represent_scalar(tag, value, rng.choice(styles))

        def represent_mapping(self, tag, mapping, flow_style=None):
            return super().represent_mapping(tag, rng.sample(list(mapping.items()), len(mapping)), rng.random() < 0.15)

    text = yaml.dump(manifest, Dumper=Dumper, indent=rng.choice([2, 3, 4]), allow_unicode=True, width=60)
    return text.replace("image: i\n", "image: i  # kept\n")


@pytest.mark.parametrize("seed", range(4))
def test_any_layout_is_fixed_once_and_its_diff_applies(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(seed)
    for _ in range(40):
        text = "---\n".join(layout(rng) for _ in range(3)).removesuffix(rng.choice(["", "\n"]))
        text = rng.choice(["", "\ufeff"]) + text.replace("\n", rng.choice(["\n", "\r\n"]))
        revision = fixed(text)
        new = revision.new.text
        assert {judge(workload, RESTRICTED).status for workload in revision.new.workloads} == {"pass"}, text
        assert new.count("# kept") == text.count("# kept")
        assert new.count("\r\n") == (new.count("\n") if "\r" in text else 0)
        assert not fixed(new).splices
        (tmp_path / "pod.yaml").write_bytes(text.encode())
        subprocess.run(["git", "apply"], input=revision.diff().encode(), check=True, capture_output=True)
        assert (tmp_path / "pod.yaml").read_bytes() == revision.new.encode(new)
