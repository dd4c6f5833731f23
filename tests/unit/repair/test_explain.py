"""The `explain` command."""

import pytest

LABEL = "ValidatingAdmissionPolicy 'owners' with binding 'b' denied request: the label `team` is required"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_text_form(workstation, encoding):
    done = workstation("explain", input=f"{LABEL}\r\n".encode(encoding))
    assert (done.returncode, done.stdout.decode().splitlines()) == (
        0,
        [
            "ValidatingAdmissionPolicy owners",
            "  says:   the label `team` is required",
            "  field:  /metadata/labels/team",
            "  remedy: add the label (--labels team=VALUE)",
        ],
    )


@pytest.mark.parametrize("text", [b"", b"pod/web created\n", b"\xff\x00\xfe", b"x" * (4 * 2**20 + 1)], ids=range(4))
def test_no_refusal_is_65(workstation, text):
    done = workstation("explain", input=text)
    assert (done.returncode, done.stdout, done.stderr[:7]) == (65, b"", b"error: ")


@pytest.mark.parametrize("flags", [[], ["-o", "json"]])
def test_no_escape_gets_through(workstation, flags):
    done = workstation("explain", *flags, input=f"{LABEL} \x1b]0;title\x07 \x9b2J".encode())
    assert b"title" in done.stdout
    assert not set(done.stdout.decode()) & set("\x1b\x07\x9b")
