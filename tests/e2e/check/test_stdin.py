"""A command that fails, or never writes, at the other end of a pipe."""

import json
import socket
import subprocess

from tests.harness.sample_workloads import workload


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


def test_a_silent_stdin_is_not_waited_for_without_end(workstation):
    """All at once, since each takes the whole wait."""
    commands = [("check", "-n", "prod"), ("fix", "--offline"), ("check", "--offline")]
    processes = [workstation.spawn(*command) for command in commands]
    processes[-1].stdin.write(json.dumps(workload()).encode())
    processes[-1].stdin.flush()
    for process in processes:
        assert (process.wait(45), process.stdout.read()) == (65, b"")
        assert b"nothing was written to it for 10 s" in process.stderr.read()
