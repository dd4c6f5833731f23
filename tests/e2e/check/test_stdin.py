"""A command that fails, or never writes, at the other end of a pipe."""

import json
import os
import socket
import subprocess

import pytest

from kubectl_secure.manifests import pipes
from kubectl_secure.manifests.sources import read_sources
from tests.e2e.check.test_online import workload

TIDY = json.dumps(workload()).encode()


def test_an_empty_stdin_never_stands_for_the_live_namespace(namespace):
    namespace.apply(workload())
    assert namespace.secure("check", "-n", namespace.name, stdin=subprocess.DEVNULL).returncode == 0
    for data in (b"", b"\n", b"---\n# Source: chart\n", b"Error: no chart\n"):
        done = namespace.secure("check", "-n", namespace.name, input=data)
        assert (done.returncode, done.stdout) == (65, b""), data
    (namespace.home / "empty").touch()
    ours, theirs = socket.socketpair()
    ours.close()
    with theirs, (namespace.home / "empty").open() as file:
        for stdin in (theirs, file):
            done = namespace.secure("check", "-n", namespace.name, stdin=stdin)
            assert (done.returncode, f"check ns/{namespace.name}".encode() in done.stderr) == (65, True)


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_other_files_do_not_hide_an_empty_pipe(workstation, name):
    (workstation.home / "web.json").write_bytes(TIDY)
    done = workstation("check", "--offline", "-f", "web.json", "-f", name)
    assert (done.returncode, b"is empty" in done.stderr) == (65, True)


def test_a_silent_stdin_is_not_waited_for_without_end(workstation):
    """All at once, since each takes the whole wait."""
    commands = [("check", "-n", "prod"), ("fix", "--offline"), ("check", "--offline")]
    processes = [workstation.spawn(*command) for command in commands]
    processes[-1].stdin.write(TIDY)
    processes[-1].stdin.flush()
    for process in processes:
        assert (process.wait(45), process.stdout.read()) == (65, b"")
        assert b"nothing was written to it for 10 s" in process.stderr.read()


def test_a_named_pipe_with_no_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(pipes, "NAMED_SECONDS", 0.05)
    os.mkfifo(tmp_path / "pipe")
    [source] = read_sources([str(tmp_path / "pipe")])
    assert "nothing was written" in source.errors[0]


def test_a_slow_writer_to_a_pipe_that_does_not_block(workstation):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with open(reader) as stdin, open(writer, "wb", buffering=0) as pipe:
        process = workstation.spawn("check", "--offline", stdin=stdin)
        pipe.write(TIDY[:20])
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        pipe.write(TIDY[20:])
    assert process.wait(45) == 0
