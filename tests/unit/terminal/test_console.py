import pytest

from kubectl_secure.terminal.console import Console, printable


@pytest.mark.parametrize("control", ["\x1b", "\x07", "\r", "\x9b", "\x00", "\x7f", "\u202e", "\udc80"])
def test_control_characters_are_spelled_out(control):
    shown = printable(f"a{control}b")
    assert shown.isascii() and shown.isprintable() and shown.startswith("a\\")


def test_a_warning_is_shown_once_and_cannot_forge_a_line(capfd):
    console = Console()
    for _ in range(2):
        console.warn("audit\nerror: forged")
    assert capfd.readouterr() == ("", "Warning: audit\n  error: forged\n")
