"""`run`, attached and not."""

import hashlib
import random
import subprocess
import time

import pytest

from tests.harness.cluster.proxy import Relay
from tests.harness.cluster.waiting import wait_until

RUN = ("run", "job", "--image=lab.invalid/numeric:1", "--rm")


def test_all_output_comes_once_with_the_exit_code(namespace):
    # It exits right after a burst of lines, which is where containerd 1.6.20 drops the end of the log.
    done = namespace.secure(*RUN, "-i", "--", "sh", "-c", "echo first; seq 50000; printf last; exit 3")
    expected = b"first\n" + b"".join(b"%d\n" % n for n in range(1, 50001)) + b"last"
    assert (done.returncode, done.stdout.rstrip(b"\n") == expected, done.stderr, namespace.pods()) == (3, True, b"", [])


@pytest.mark.parametrize("where", ["namespace", "psp_namespace"])
def test_stdin_arrives_whole_with_its_end(request, where):
    data = random.Random(2).randbytes(2_000_000)
    done = request.getfixturevalue(where).secure(*RUN, "-i", "--", "sha256sum", input=data)
    assert (done.returncode, done.stdout.split()[0].decode()) == (0, hashlib.sha256(data).hexdigest())


@pytest.mark.parametrize("command", [["head", "-n1"], ["echo", "y"]])
def test_a_command_may_leave_stdin_unread(namespace, command):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as yes:
        process = namespace.spawn(*RUN, "-i", "--", *command, stdin=yes.stdout)
        assert (process.wait(40), process.stdout.read(), process.stderr.read()) == (0, b"y\n", b"")


def test_stdin_that_is_cut_is_not_success(namespace, relay):
    process = namespace.through(relay).spawn(*RUN, "-i", "--", "cat", bufsize=0)
    process.stdin.write(b"half\n")
    assert process.stdout.readline() == b"half\n"
    relay.cut()
    assert process.wait(40) == 69


def test_the_log_is_resumed_after_a_proxy_drops_it(namespace, cluster):
    with Relay(cluster, idle_timeout=2) as relay:
        done = namespace.through(relay).secure(
            *RUN, "--attach", "--", "sh", "-c", "echo a; echo a; sleep 6; echo a; echo z"
        )
    assert (done.returncode, done.stdout) == (0, b"a\na\na\nz\n")


@pytest.mark.parametrize(("image", "uid"), [("numeric", b"1234"), ("root", b"65532"), ("named", b"65532")])
def test_the_images_user_is_kept_unless_the_kubelet_refuses_it(namespace, image, uid):
    done = namespace.secure(*RUN, f"--image=lab.invalid/{image}:1", "-i", "--", "sh", "-c", "id -u; cat", input=b"in\n")
    assert (done.returncode, done.stdout, namespace.pods()) == (0, uid + b"\nin\n", [])
    assert (b"run as user 65532" in done.stderr) == (uid == b"65532")


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ([], b"entrypoint: default\n"),
        (["--", "$$", "$(id)"], b"entrypoint: $$ $(id)\n"),
        (["--command", "--", "echo", "x"], b"x\n"),
    ],
)
def test_trailing_words_are_arguments_unless_command(namespace, words, output):
    assert namespace.secure(*RUN, "--image=lab.invalid/entrypoint:1", "--uid=7", "--attach", *words).stdout == output


def test_an_image_with_no_shell_runs_detached(namespace):
    done = namespace.secure("run", "web", "--image=lab.invalid/distroless:1")
    assert (done.returncode, done.stdout) == (0, b"pod/web created\n")
    [pod] = wait_until(lambda: [pod for pod in namespace.pods() if pod["status"]["phase"] == "Running"])
    assert not pod["spec"]["containers"][0].keys() & {"command", "args"}


def test_a_name_in_use_is_refused_and_its_pod_untouched(namespace):
    namespace.secure("run", "job", "--image=lab.invalid/distroless:1")
    done = namespace.secure(*RUN, "--attach", "--", "true")
    assert (done.returncode, b"already exists" in done.stderr, len(namespace.pods())) == (64, True, 1)


def test_a_restarting_pod_gives_one_runs_output_and_code(namespace):
    done = namespace.secure(*RUN[:-1], "--attach", "--", "sh", "-c", "echo once; sleep 2; exit 8")
    assert (done.returncode, done.stdout) == (8, b"once\n")


def test_a_sidecar_does_not_keep_the_session_open(namespace):
    sidecar = '{"spec": {"containers": [{"name": "proxy", "image": "lab.invalid/distroless:1"}]}}'
    done = namespace.secure(*RUN, "--attach", "--overrides", sidecar, "--", "echo", "done")
    assert (done.returncode, done.stdout, namespace.pods()) == (0, b"done\n", [])


def test_stdin_that_kubectl_carries_and_is_cut_is_not_success(namespace, proxy):
    proxy.refuse_websockets()
    process = namespace.through(proxy).spawn(*RUN, "-i", "--", "cat", bufsize=0)
    process.stdin.write(b"half\n")
    assert process.stdout.readline() == b"half\n"
    proxy.cut()
    assert process.wait(40) == 69


def test_a_slow_reader_loses_nothing_to_log_rotation_or_cleanup(namespace):
    """The kubelet looks every 10 s for logs over 10 MiB, so this one is rotated twice."""
    script = 'for i in $(seq 22); do yes "$i $(printf %04000d 0)" | head -n 400; sleep 1; done; echo end'
    process = namespace.spawn(*RUN, "--attach", "--", "sh", "-c", script)
    wait_until(lambda: any(pod["status"]["phase"] == "Succeeded" for pod in namespace.pods()), 60)
    time.sleep(3)
    assert b"deleted" in namespace.secure("cleanup").stdout
    assert (sum(1 for _ in process.stdout), process.wait(30)) == (22 * 400 + 1, 0)
