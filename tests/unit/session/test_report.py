"""`--report` overwrites only a report."""

import json

import pytest

from tests.harness.results import output, usage_error

DRAFT = ("shell", "--dry-run=client")


@pytest.mark.parametrize("words", [("--report", "old", "--help"), ("-h", "--report=old"), ("--report=old", "-qh")])
def test_help_leaves_the_file_alone(workstation, words):
    (workstation.home / "old").write_text("kept")
    assert "Usage:" in output(workstation.secure("shell", *words))
    assert (workstation.home / "old").read_text() == "kept"


@pytest.mark.parametrize("path", ["/dev/stderr", "/dev/fd/2", "log", "/dev/fd/{}"])
def test_a_log_that_is_open_for_appending_keeps_its_lines(workstation, path):
    log = workstation.home / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        streams = {"pass_fds": [file.fileno()]} if "{}" in path else {"stderr": file}
        assert workstation.secure(*DRAFT, "--report", path.format(file.fileno()), **streams).returncode == 0
    first, report = log.read_text().split("\n", 1)
    assert (first, json.loads(report)["outcome"]) == ("earlier", "completed")


@pytest.mark.parametrize("value", ["-", "--keep"])
def test_a_dash_or_a_flag_is_not_taken_for_a_file(workstation, value):
    assert "--report takes a file" in usage_error(workstation.secure(*DRAFT, "--report", value))
    assert not (workstation.home / value).exists()


def test_only_the_last_of_two_is_written(workstation):
    (workstation.home / "old").write_text("kept")
    output(workstation.secure(*DRAFT, "--report=old", "--report=new"))
    assert ((workstation.home / "old").read_text(), json.loads((workstation.home / "new").read_text())["exitCode"]) == (
        "kept",
        0,
    )
