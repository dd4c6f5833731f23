"""Call `credential cache` around a plugin that counts its runs."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.harness.credentials.plugin import Plugin

PAIR = {"clientCertificateData": "CERTIFICATE", "clientKeyData": "secret-private-key"}


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def ask(workstation, plugin):
    def ask(*flags, env=None, code=0, extra=()):
        done = workstation("credential", "cache", *plugin.watched, *flags, "--", *plugin.command, *extra, env=env)
        assert done.returncode == code, done.stderr
        if code:
            assert done.stdout == b""
            return done.stderr.decode()
        assert done.stderr == b""
        return json.loads(done.stdout)

    return ask


def token(answer):
    return answer["status"]["token"]


def contents(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def forget_memory(workstation):
    subprocess.run(["find", workstation.runtime, "-mindepth", "1", "-delete"], check=True)
