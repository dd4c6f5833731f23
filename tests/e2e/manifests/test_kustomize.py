"""`-k` is built by real kubectl."""

from kubectl_secure.manifests.files import read_manifests


def test_kustomize(tmp_path, cluster, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECTL_PATH", str(cluster.kubectl_path))
    (tmp_path / "pod.yaml").write_text("apiVersion: v1\nkind: Pod\nmetadata: {name: café}\nspec: {}\n")
    assert "kustomization.yaml" in next(read_manifests([], kustomize=".")).errors[0]
    (tmp_path / "kustomization.yaml").write_text("namePrefix: x-\nresources: [pod.yaml]\n")
    [source] = read_manifests([], kustomize=".")
    assert (source.path, source.workloads[0].name) == (None, "x-café")
