"""The API server is killed and started again under running sessions."""

from tests.harness.ledger import INPUT, Ledger, assert_cleanup_finds_the_rest


def test_a_restart_cuts_streams_and_the_log_is_resumed(make_cluster, make_namespace):
    cluster = make_cluster()
    namespace = make_namespace(cluster)
    ledger = Ledger(namespace)
    pause = "echo up; until [ -e /ledger/go ]; do sleep 0.2; done"
    sessions = {
        "shell": namespace.spawn(*ledger.words("shell", "shell", f"{pause}; cat"), bufsize=0),
        "reading": namespace.spawn(*ledger.words("run", "reading", "read line; echo up; cat"), bufsize=0),
        "logging": namespace.spawn(*ledger.words("run", "logging", f'all=$(cat); {pause}; echo "$all"'), bufsize=0),
    }
    for process in sessions.values():
        process.stdin.write(INPUT)
    sessions["logging"].stdin.close()
    assert [process.stdout.readline() for process in sessions.values()] == [b"up\n"] * 3

    cluster.restart_api_server()
    (ledger.folder / "go").touch()

    codes = {name: process.wait(120) for name, process in sessions.items()}
    said = {name: process.stderr.read() for name, process in sessions.items()}
    assert codes == {"shell": 69, "reading": 69, "logging": 0}, said
    assert sessions["logging"].stdout.read() == INPUT
    assert [ledger.runs(name) for name in sessions] == [1] * 3
    assert_cleanup_finds_the_rest(namespace)


def test_a_server_that_has_not_yet_read_its_roles_is_asked_again(namespace, proxy):
    ledger = Ledger(namespace)
    script = "echo up; until [ -e /ledger/go ]; do sleep 0.2; done; echo end"
    process = namespace.through(proxy).spawn(
        "run", "job", "--rm", "--attach", *ledger.words("shell", "job", script)[1:]
    )
    assert process.stdout.readline() == b"up\n"
    proxy.answer(r"/log\?", 403, times=2)
    proxy.answer(r"^GET \S+/pods/job$", 403, times=2)
    proxy.cut()
    (ledger.folder / "go").touch()
    assert (process.wait(60), process.stdout.read(), ledger.runs("job")) == (0, b"end\n", 1)
