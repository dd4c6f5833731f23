"""Faults that an attached `run` could take for success, or wait on for ever."""

from tests.harness.ledger import INPUT, Ledger, left


def test_an_attach_that_was_made_and_lost_is_not_an_empty_stdin(namespace, proxy):
    def lose_it_slowly(request):
        if "/attach?" in request.line:
            proxy.latency = 0.4  # Time for the attach to reach the container before it is dropped.

    proxy.hooks.append(lose_it_slowly)
    proxy.lose_reply(r"/attach\?")
    ledger = Ledger(namespace)
    done = namespace.through(proxy).secure(*ledger.words("run", "job", "cat"), input=INPUT)
    assert (done.returncode, ledger.runs("job"), left(namespace)) == (69, 1, set())
    assert b"stdin" in done.stderr
