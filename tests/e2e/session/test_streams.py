"""`shell -- CMD` as a runbook uses it."""

import hashlib
import json
import os
import random
import subprocess
import threading
import time

import pytest

SHELLS = ["lab.invalid/root:1", "lab.invalid/dash:1", "lab.invalid/bash:1"]
AWKWARD = [
    "$$",
    "$(id)",
    "$HOME",
    "two  words",
    "",
    "*",
    "a\\nb",
    "it's",
    '"',
    "-n",
    "line\nbreak",
    "é☃",
    "%s",
    "a&b=c",
]


def noise(size):
    return random.Random(size).randbytes(size)


def test_an_unprivileged_user_gets_a_root_image_into_a_restricted_namespace(namespace):
    refused = namespace.kubectl("run", "plain", "--image=lab.invalid/root:1", check=False)
    assert "violates PodSecurity" in refused.stderr
    done = namespace.secure("shell", "--", "id")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"uid=65532 gid=65532 groups=65532\n", b"")
    assert namespace.pods() == []


@pytest.mark.parametrize("image", SHELLS)
def test_binary_data_arrives_exactly_and_the_streams_stay_apart(namespace, image):
    data = noise(3_000_000)
    script = "cat >/tmp/in; cat /tmp/in; head -c 70001 /tmp/in >&2; exit 42"
    done = namespace.secure("shell", "--image", image, "--", "sh", "-c", script, input=data)
    assert (done.returncode, done.stdout == data, done.stderr == data[:70001]) == (42, True, True)


@pytest.mark.parametrize("image", SHELLS)
def test_arguments_and_variables_arrive_as_given(namespace, image):
    variables = [f"--env=V{index}={value}" for index, value in enumerate(AWKWARD)]
    script = 'printf "%s\\0" "$@" ' + " ".join(f'"$V{index}"' for index in range(len(AWKWARD)))
    done = namespace.secure("shell", "--image", image, *variables, "--", "sh", "-c", script, "sh", *AWKWARD)
    assert done.stdout.decode().split("\0")[:-1] == AWKWARD * 2


@pytest.mark.parametrize("image", SHELLS)
def test_variables_that_a_shell_drops_or_obeys_arrive_too(namespace, image):
    variables = {"my.key": "a b", "MY-KEY": "*", "1st": "two\nlines\n", "-x": "", "IFS": ":", "PS1": "> "}
    variables |= {"SHELLOPTS": "errexit:nounset:xtrace:verbose:allexport", "code": "mine", "readers": "mine"}
    flags = [f"--env={name}={value}" for name, value in variables.items()]
    done = namespace.secure("shell", "--image", image, *flags, "--", "cat", "/proc/self/environ")
    seen = dict(entry.split("=", 1) for entry in done.stdout.decode().split("\0")[:-1])
    assert ({name: seen.get(name) for name in variables}, done.stderr) == (variables, b"")
    assert [name for name in seen if name.startswith("secure_")] == []
    done = namespace.secure("shell", "--image", image, *flags, "--stdin=false", "--", "ash", "-c", "exit 3")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"", b"")
    assert namespace.secure("shell", "--image", image, *flags, "--", "a=b").returncode == 127


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "exit 255"], 255),
        (["sh", "-c", "kill -KILL $$"], 137),
        (["sh", "-c", "trap 'kill 0' EXIT; trap '' TERM; exit 5"], 5),
        (["sh", "-c", "sleep 100 & exit 7"], 7),
    ],
)
def test_the_exit_code_is_the_commands_and_nothing_is_added(namespace, command, code):
    done = namespace.secure("shell", "--", *command)
    assert (done.returncode, done.stdout, done.stderr) == (code, b"", b"")


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_run_ends_as_in_a_shell(namespace, program, code):
    done = namespace.secure("shell", "--", program)
    assert (done.returncode, done.stdout) == (code, b"")
    assert program.encode() in done.stderr


def test_tmout_does_not_end_the_session(namespace):
    process = namespace.spawn(
        "shell", "--image=lab.invalid/bash:1", "--env=TMOUT=1", "--", "ash", "-c", "sleep 3; echo $TMOUT"
    )
    assert (process.wait(30), process.stdout.read()) == (0, b"1\n")


def test_a_filter_in_the_background_gets_to_write_its_last_output(namespace):
    done = namespace.secure("shell", "--image=lab.invalid/bash:1", "--", "bash", "-c", "echo tail > >(sleep 0.5; cat)")
    assert (done.returncode, done.stdout) == (0, b"tail\n")


def test_the_report_tells_our_77_from_a_commands(namespace):
    namespace.secure("shell", "--report", "theirs.json", "--env", "KEY=hunter2", "--", "sh", "-c", "exit 77 # hunter2")
    namespace.secure("shell", "--report", "ours.json", "--uid", "0", "--", "true")
    theirs, ours = (json.loads((namespace.home / name).read_text()) for name in ("theirs.json", "ours.json"))
    assert [theirs[key] for key in ("outcome", "exitCode", "commandExitCode", "removed")] == ["completed", 77, 77, True]
    assert [ours[key] for key in ("outcome", "exitCode", "commandExitCode", "pod")] == ["refused", 77, None, None]
    assert "hunter2" not in json.dumps(theirs)


def test_with_no_command_stdin_is_a_script(namespace):
    done = namespace.secure("shell", input=b"echo $((6 * 7))\nexit 3\n")
    assert (done.returncode, done.stdout) == (3, b"42\n")


def test_stdin_that_is_never_read_or_never_ends_does_not_hang(namespace):
    assert namespace.secure("shell", "--", "head", "-c", "3", input=b"x" * 30_000_000).stdout == b"xxx"
    process = namespace.spawn("shell", "--", "echo", "done")
    assert (process.wait(30), process.stdout.read()) == (0, b"done\n")


def test_stdin_false_leaves_a_loops_input_alone(namespace, tmp_path):
    (tmp_path / "lines").write_text("next\n")
    with (tmp_path / "lines").open("rb") as lines:
        process = namespace.spawn("shell", "--stdin=false", "--", "cat", stdin=lines)
        assert (process.wait(30), process.stdout.read(), lines.read()) == (0, b"", b"next\n")


def test_stdin_that_cannot_be_read_is_not_taken_for_its_end(namespace, tmp_path):
    descriptor = os.open(tmp_path / "write-only", os.O_WRONLY | os.O_CREAT)
    process = namespace.spawn("shell", "--", "cat", stdin=descriptor)
    os.close(descriptor)
    assert process.wait(30) == 65


def test_a_slow_reader_gets_the_tail_while_stdin_still_flows(namespace):
    data = noise(20_000_000)
    process = namespace.spawn("shell", "--", "cat")
    threading.Thread(target=lambda: (process.stdin.write(data), process.stdin.close()), daemon=True).start()
    digest, size = hashlib.sha256(), 0
    while chunk := process.stdout.read(250_000):
        digest.update(chunk)
        size += len(chunk)
        # The long pause comes when the command has ended and its last output is still on the way.
        time.sleep(4 if size == 19_000_000 else 0.01)
    assert (process.wait(30), size, digest.digest()) == (0, len(data), hashlib.sha256(data).digest())


def test_a_binary_dialogue_is_not_held_up(namespace):
    process = namespace.spawn("shell", "--", "cat", bufsize=0)
    for message in (b"ping\xfe", b"\xfe", b"pong"):
        process.stdin.write(message)
        received = b""
        while len(received) < len(message):
            received += process.stdout.read(100)
        assert received == message


def test_a_non_blocking_stdout_loses_nothing(namespace):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    process = namespace.spawn("shell", "--", "head", "-c", "5000000", "/dev/zero", stdout=theirs)
    os.close(theirs)
    time.sleep(1.5)
    with os.fdopen(ours, "rb") as output:
        assert (len(output.read()), process.wait(30)) == (5_000_000, 0)


def test_a_full_disk_is_not_success(namespace):
    with open("/dev/full", "wb") as full:
        process = namespace.spawn("shell", "--", "echo", "lost", stdout=full)
    assert process.wait(30) == 69
    assert b"No space left" in process.stderr.read()


def test_many_shells_at_once(namespace):
    processes = [namespace.spawn("shell", "--", "echo", str(n), stdin=subprocess.DEVNULL) for n in range(8)]
    assert [(p.wait(90), p.stdout.read()) for p in processes] == [(0, b"%d\n" % n) for n in range(8)]
    assert namespace.pods() == []
