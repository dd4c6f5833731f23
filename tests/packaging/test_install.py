"""install.sh. Stand-ins take the place of the plugin wherever its content does not matter."""

import hashlib
import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from tests.packaging.installed import ROOT, run, without_python

PROGRAMS = {"kubectl-secure", "kubectl_complete-secure"}


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "a prefix"


@pytest.fixture
def install(tmp_path, prefix):
    env = without_python(tmp_path)
    return lambda *flags, code=0: run(ROOT / "install.sh", "--prefix", prefix, *flags, code=code, env=env)


def release(folder, script):
    archive = folder / "release.tar.gz"
    (folder / "program").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "program").chmod(0o755)
    with tarfile.open(archive, "w:gz", dereference=True) as tar:
        for name in PROGRAMS:
            tar.add(folder / "program", f"kubectl-secure/{name}")
    Path(f"{archive}.sha256").write_text(f"{hashlib.sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n")
    return archive


def state(prefix):
    """What the program prints, the links, and the number of installs."""
    installs = os.listdir(prefix / "lib/kubectl-secure")
    return run(prefix / "bin/kubectl-secure", "--version"), set(os.listdir(prefix / "bin")), len(installs)


def test_an_upgrade_replaces_the_install_and_a_failed_one_does_not(install, prefix, tmp_path):
    assert f'export PATH="{prefix}/bin:' in install("--archive", release(tmp_path, "echo 1"))
    assert "does not run" in install("--archive", release(tmp_path, "exit 1"), code=69)
    assert state(prefix) == ("1\n", PROGRAMS, 1)
    install("--archive", release(tmp_path, "echo 2"))
    assert state(prefix) == ("2\n", PROGRAMS, 1)


def test_an_archive_needs_its_checksum(install, prefix, tmp_path):
    archive = release(tmp_path, "echo 1")
    assert "checksum" in install("--archive", archive, "--sha256", "0" * 64, code=65)
    archive.write_bytes(archive.read_bytes() + b"\0")
    assert "checksum" in install("--archive", archive, code=65)
    Path(f"{archive}.sha256").write_text("")
    assert "checksum" in install("--archive", archive, code=65)
    Path(f"{archive}.sha256").unlink()
    assert "--sha256" in install("--archive", archive, code=66)
    assert not prefix.exists()
    install("--archive", release(tmp_path, "echo 1"), f"--sha256={hashlib.sha256(archive.read_bytes()).hexdigest()}")
    assert state(prefix) == ("1\n", PROGRAMS, 1)


def test_uninstalling_leaves_what_is_not_ours(install, prefix, tmp_path):
    install("--archive", release(tmp_path, "echo 1"))
    kept = [tmp_path / ".config/kubectl-secure/config.yaml", prefix / "bin/kubectl-secure-nomad"]
    for path in kept:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert "configuration and credentials are left" in install("--uninstall")
    assert {path.name for path in prefix.rglob("*")} == {"bin", "lib", "kubectl-secure-nomad"}
    assert all(path.exists() for path in kept)
    assert "Nothing" in install("--uninstall")


@pytest.mark.parametrize(
    "flags", ["--archive", "--sha256=0", "--archive=a --demo", "--uninstall --with=nomad", "--with=x", "--demo=no"]
)
def test_flags_that_make_no_sense(install, prefix, flags):
    assert install(*flags.split(), code=64).startswith("install.sh: ")
    assert not prefix.exists()


def test_a_checkout_with_nomad(install, prefix, tmp_path):
    env = os.environ | {"PYTHON": sys.executable}
    run(ROOT / "install.sh", "--prefix", prefix, "--with", "nomad", env=env)
    before = state(prefix)
    assert before[1:] == (PROGRAMS | {"kubectl-secure-nomad"}, 1)
    assert "nomad" in run(prefix / "bin/kubectl-secure", "nomad", "--help")

    broken = tmp_path / "broken"
    broken.mkdir()
    (broken / "pyproject.toml").write_text("[")
    assert "pip failed" in run(shutil.copy(ROOT / "install.sh", broken), "--prefix", prefix, code=69, env=env)
    assert "Nomad" in install("--archive", release(tmp_path, "echo 1"), code=64)
    assert state(prefix) == before
    install("--uninstall")
    assert {path.name for path in prefix.rglob("*")} == {"bin", "lib"}
