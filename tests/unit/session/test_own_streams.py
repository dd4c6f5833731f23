import pytest

from kubectl_secure.api.stream_interface import STDERR, STDOUT, StreamEnded
from kubectl_secure.errors import Unavailable
from kubectl_secure.session.own_streams import decode_log

LOG = b"out 0| one \nerr 0+ 50%25%0D\na line of the runtime's\nout 5| \nout 6+ %00%FE\n"


@pytest.mark.parametrize("size", [1, 7, len(LOG)])
def test_a_log_gives_back_the_bytes_however_it_arrives(size):
    pieces = []
    with pytest.raises(StreamEnded, match="a line of the runtime's"):
        pieces.extend(decode_log(LOG[start : start + size] for start in range(0, len(LOG), size)))
    assert pieces == [(STDOUT, b"one \n"), (STDERR, b"50%\r"), (STDOUT, b"\n"), (STDOUT, b"\0\xfe")]


@pytest.mark.parametrize("log", [b"out 4| no start\n", b"out 0| a\nout 4| a gap\n", b"out 0| a\nout 0| a\n"])
def test_a_missing_or_repeated_line_is_an_error(log):
    with pytest.raises(Unavailable, match="missing from the pod's log"):
        list(decode_log(iter([log])))
