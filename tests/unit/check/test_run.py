"""`check` as a command, with no cluster: its flags, its stdin, and what it counts as not checked."""

import json
import os
import subprocess

import pytest
import yaml

from kubectl_secure.manifests import files
from kubectl_secure.manifests.files import read_manifests
from tests.harness.sample_workloads import workload

HARDENED_JSON = json.dumps(workload()).encode()


@pytest.mark.parametrize("flags", [["-A", "deploy/x"], ["-A", "-f", "x"], ["--offline", "-A"], ["--level=strict"]])
def test_flags_that_contradict(workstation, flags):
    assert workstation("check", *flags).returncode == 64


@pytest.mark.parametrize("name", ["kustomization.yaml", "Kustomization"])
def test_a_kustomization_in_a_folder_is_counted(workstation, name):
    (workstation.home / "app").mkdir()
    (workstation.home / "app" / "web.yaml").write_text(yaml.safe_dump(workload()))
    (workstation.home / "app" / name).write_text("resources: [web.yaml]\n")
    done = workstation("check", "--offline", "-f", "app")
    assert done.returncode == 0
    assert b"1 Kustomization" in done.stdout and b"-k DIR builds one" in done.stdout


@pytest.mark.parametrize("form", [[], ["-o", "sarif"]])
def test_what_was_not_checked_is_counted(workstation, form):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}}
    (workstation.home / "app" / ".k8s").mkdir(parents=True)
    (workstation.home / "app" / "all.yaml").write_text(yaml.safe_dump_all([workload(), settings, settings]))
    done = workstation("check", "--offline", "-R", "-f", "app", *form)
    assert done.returncode == 0
    assert b"2 objects not checked, with no pod template: 2 ConfigMap" in done.stdout
    assert b"1 hidden or linked folder not checked; -f reads one: app/.k8s" in done.stdout


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_other_files_do_not_hide_an_empty_pipe(workstation, name):
    (workstation.home / "web.json").write_bytes(HARDENED_JSON)
    done = workstation("check", "--offline", "-f", "web.json", "-f", name)
    assert (done.returncode, b"is empty" in done.stderr) == (65, True)


def test_a_named_pipe_with_no_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "NAMED_SECONDS", 0.05)
    os.mkfifo(tmp_path / "pipe")
    [source] = read_manifests([str(tmp_path / "pipe")])
    assert "nothing was written" in source.errors[0]


def test_a_slow_writer_to_a_pipe_that_does_not_block(workstation):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with open(reader) as stdin, open(writer, "wb", buffering=0) as pipe:
        process = workstation.spawn("check", "--offline", stdin=stdin)
        pipe.write(HARDENED_JSON[:20])
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        pipe.write(HARDENED_JSON[20:])
    assert process.wait(45) == 0
