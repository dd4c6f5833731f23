"""`--report` overwrites only a report."""

import json

import pytest

from tests.cli.results import output, usage_error

DRAFT = ("shell", "--dry-run=client")


@pytest.mark.parametrize("words", [("--report", "old", "--help"), ("-h", "--report=old"), ("--report=old", "-qh")])
def test_help_leaves_the_file_alone(offline, words):
    (offline.home / "old").write_text("kept")
    assert "Usage:" in output(offline.secure("shell", *words))
    assert (offline.home / "old").read_text() == "kept"


@pytest.mark.parametrize("path", ["/dev/stderr", "/dev/fd/2", "log", "/dev/fd/{}"])
def test_a_log_that_is_open_for_appending_keeps_its_lines(offline, path):
    log = offline.home / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        streams = {"pass_fds": [file.fileno()]} if "{}" in path else {"stderr": file}
        assert offline.secure(*DRAFT, "--report", path.format(file.fileno()), **streams).returncode == 0
    first, report = log.read_text().split("\n", 1)
    assert (first, json.loads(report)["outcome"]) == ("earlier", "completed")


@pytest.mark.parametrize("value", ["-", "--keep"])
def test_a_dash_or_a_flag_is_not_taken_for_a_file(offline, value):
    assert "--report takes a file" in usage_error(offline.secure(*DRAFT, "--report", value))
    assert not (offline.home / value).exists()


def test_only_the_last_of_two_is_written(offline):
    (offline.home / "old").write_text("kept")
    output(offline.secure(*DRAFT, "--report=old", "--report=new"))
    assert ((offline.home / "old").read_text(), json.loads((offline.home / "new").read_text())["exitCode"]) == (
        "kept",
        0,
    )
