"""Where config is read from, how its layers stack, and what a fault in it says."""

import os

import pytest

from tests.harness.results import drafted, main_container, usage_error, variables


def write(path, text: str, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)
    return path


def test_system_then_user_then_runtime_then_flags(workstation, tmp_path):
    system = write(tmp_path / "system", "uid: 1\nenv: {A: system, B: system, C: system, D: system}\nruntimes: {py: i}")
    user = "uid: 2\nenv: {B: user, C: user, D: user}\nruntimes: {py: {env: {C: runtime, D: runtime}}}"
    write(tmp_path / "kubectl-secure/config.yaml", user)
    env = {"KUBECTL_SECURE_SYSTEM_CONFIG": system, "XDG_CONFIG_HOME": tmp_path, "KUBECTL_SECURE_CONFIG": None}
    pod = drafted(workstation, "shell", "py", "--env=D=flag", env=env)
    assert [variables(pod)[name] for name in "ABCD"] == ["system", "user", "runtime", "flag"]
    assert (main_container(pod)["image"], pod["spec"]["securityContext"]["runAsUser"]) == ("i", 2)


def test_the_working_directory_is_never_read(workstation):
    write(workstation.home / "kubectl-secure/config.yaml", "image: planted")
    pod = drafted(workstation, "shell", env={"XDG_CONFIG_HOME": ".", "KUBECTL_SECURE_CONFIG": None})
    assert "busybox" in main_container(pod)["image"]


@pytest.mark.parametrize(
    ("flags", "image"), [([], "both"), (["-n", "other"], "context"), (["--context=dev", "-n", "team-a"], "plain")]
)
def test_profiles_match_context_and_namespace(workstation, tmp_path, flags, image):
    kubeconfig = """
        current-context: prod-1
        clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
        contexts: [{name: prod-1, context: {cluster: c, namespace: team-a}}, {name: dev, context: {cluster: c}}]"""
    config = """
        image: plain
        profiles: [{context: prod-*, image: context}, {context: prod-*, namespace: [x, team-*], image: both}]"""
    files = ["--kubeconfig", write(tmp_path / "k", kubeconfig), "--config", write(tmp_path / "c", config)]
    assert main_container(drafted(workstation, "shell", *files, *flags))["image"] == image


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_variables_expand_and_values_stay_as_typed(workstation, tmp_path, encoding):
    text = "env:\r\n  A: ${namespace} ${uid} ${home} $${uid}\r\n  B: 1.10\r\n  C: no\r\n  D: 0755\r\n"
    pod = drafted(workstation, "shell", "-n", "foo", "--config", write(tmp_path / "c", text, encoding))
    expanded = f"foo {os.getuid()} {workstation.home} ${{uid}}"
    assert [variables(pod)[name] for name in "ABCD"] == [expanded, "1.10", "no", "0755"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("imgae: x", "unknown key 'imgae'; did you mean 'image'?"),
        ("profiles: [{namespace: other, fs-group: 1}]", "profiles[0]: unknown key 'fs-group'; did you mean 'fsGroup'?"),
        ("uid: root", "uid: 'root' is not a number"),
        ("uid: 1\nuid: 2", "line 2: the key 'uid' is given twice"),
        ("env: [A=1]", "env: must be a mapping"),
        ("image: [a]", "image: must be a single value"),
        ("workdir: /${namspace}", "did you mean 'namespace'?"),
        ("mounts: {all: 'pvc:a'}", "cannot be 'all'"),
        ("profiles: [{namespace: [], uid: 1}]", "profiles[0].namespace: is empty"),
        ("version: 2", "upgrade"),
        ("env:\n\tA: b", "line 2"),
        ("- a", "must hold a mapping"),
        ("uid: !!bool x", "does not fit its YAML tag"),
        ("uid: !!timestamp x", "does not fit its YAML tag"),
    ],
)
def test_a_fault_names_the_file_and_the_place(workstation, tmp_path, text, message):
    line = usage_error(workstation("shell", "--dry-run=client", "--config", write(tmp_path / "c.yaml", text)))
    assert "c.yaml" in line
    assert message in line
