"""The package as pip installs it, on the oldest and the newest Python that it claims."""

import re
import shutil

import pytest

from tests.harness.cluster import programs
from tests.packaging.installed import ROOT, assert_shell_works, old_authority, run, token, use, wrapped_plugin

CLAIMED = re.findall(r"Python :: (3\.\d+)", (ROOT / "pyproject.toml").read_text())


def python(version):
    if not shutil.which("micromamba"):
        raise programs.NoCluster("micromamba is needed to fetch other Pythons")
    create = ("micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", f"python={version}", "pip")
    return programs.cached(f"python-{version}", lambda target: programs.run(*create, "--prefix", target)) / "bin/python"


@pytest.mark.parametrize("version", [CLAIMED[0], CLAIMED[-1]])
def test_a_wheel_and_a_git_address_each_give_a_working_plugin(namespace, tmp_path, version):
    base, venv = python(version), tmp_path / "venv"
    run(base, "-m", "venv", "--without-pip", venv)
    run(base, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    pip = (base, "-m", "pip", "--python", venv / "bin/python")
    use(namespace, venv / "bin")
    # One environment for both, since the dependencies take most of the time. git installs the last commit.
    for number, source in enumerate((wheel, f"git+{ROOT.as_uri()}")):
        run(*pip, "install", "--no-compile", source, cwd=tmp_path)
        with old_authority(namespace) as env:
            assert_shell_works(namespace, env)
        assert token(namespace, "cache", "--", wrapped_plugin(namespace), str(number)) == "wrapped"
        run(*pip, "uninstall", "--yes", "kubectl-secure", cwd=tmp_path)
        assert namespace.secure("version").returncode == 1
