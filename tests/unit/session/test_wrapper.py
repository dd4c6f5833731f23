import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secure.errors import Unavailable
from kubectl_secure.session.wrapper import MarkReader

MARK = b"\xfe0123456789abcdef01234567"
NEAR_MISSES = st.lists(st.one_of(st.binary(max_size=9), st.integers(1, len(MARK) - 1).map(lambda n: MARK[:n] + b"!")))


@settings(derandomize=True, deadline=None)
@given(NEAR_MISSES, st.integers(0, len(MARK) - 1), st.integers(0, 255), st.lists(st.integers(1, 40), min_size=1))
def test_output_is_exact_however_it_is_cut_into_frames(pieces, false_start, code, sizes):
    output = b"".join(pieces) + MARK[:false_start]
    stream, reader, seen, turn = output + MARK + b"%08dlate" % code, MarkReader(MARK), b"", 0
    while stream:
        size, turn = sizes[turn % len(sizes)], turn + 1
        seen, stream = seen + reader.feed(stream[:size]), stream[size:]
    assert (seen, reader.number) == (output, code)


def test_a_mark_that_was_let_go_by_mistake_is_an_error():
    reader = MarkReader(MARK)
    assert (reader.feed(b"out" + MARK[:2]), reader.release_held()) == (b"out", MARK[:2])
    with pytest.raises(Unavailable):
        reader.feed(MARK[2:] + b"00000000")


def test_a_long_start_of_the_mark_is_never_let_go():
    reader = MarkReader(MARK)
    assert reader.feed(MARK[:9]) + reader.release_held() + reader.feed(MARK[9:] + b"00000002") == b""
    assert reader.number == 2
