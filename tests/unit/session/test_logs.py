"""Reading a container's log."""

from types import SimpleNamespace

import pytest

from kubectl_secure.errors import Unavailable
from kubectl_secure.session.logs import LogCopier, output_before_attach


def test_a_log_is_not_read_for_ever_when_the_status_cannot_be():
    answers = iter([[]] * 3)
    client = SimpleNamespace(follow=lambda *_: next(answers))
    outage = Unavailable("no status")
    watch = SimpleNamespace(namespace="n", name="p", pod={}, gone=False, failure=outage, wait=lambda *_: False)
    with pytest.raises(Unavailable, match="no status"):
        LogCopier(client, watch, "main").copy_to_the_end()


@pytest.mark.parametrize(
    ("log", "live", "missed"),
    [
        (b"a\nb\n", b"", b"a\r\nb\r\n"),
        (b"a\nb\n", b"b\r\n$ ", b"a\r\n"),
        (b"a\n", b"a\r\nb\r\n", b""),
        (b"", b"x", b""),
    ],
)
def test_early_terminal_output_is_joined_without_repeats(log, live, missed):
    assert output_before_attach(log, live) == missed
