"""Help, version and usage errors that need no cluster."""

import json

import pytest

from tests.harness.results import drafted, main_container, output


@pytest.mark.parametrize(
    "line",
    [
        "shell -n=foo -o=json",
        "shell -nfoo -ojson",
        "-n foo shell --output json",
        "--namespace=foo -v 2 shell --output=json",
        "-v --namespace foo shell -qo json",
        "-n bar shell -n foo -o json -- ls -n baz -o yaml",
    ],
)
def test_flag_forms(workstation, line):
    pod = json.loads(output(workstation("--dry-run=client", *line.split())))
    assert pod["metadata"]["namespace"] == "foo"


def test_a_bare_dry_run_leaves_the_name_and_switches_take_false(workstation):
    done = workstation("run", "--dry-run", "web", "--image=i", "--rm=false", "-i=false")
    assert output(done) == "pod/web created (dry run)\n"


def test_short_switches_run_together(workstation):
    container = main_container(drafted(workstation, "run", "web", "--image=i", "-it", "--attach=false"))
    assert (container["stdin"], container["tty"]) == (True, True)


@pytest.mark.parametrize("start", ["credential --account=hunter2", "credential -v", "-v credential"])
def test_no_flag_comes_before_the_source_of_a_credential(workstation, start):
    done = workstation(*start.split(), "cache", "--", "true")
    assert done.returncode == 64
    assert "give a source before any flag" in done.stderr.decode()
    assert "hunter2" not in done.stderr.decode()


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("help", "Usage: kubectl secure COMMAND"),
        ("help shell", "Usage: kubectl secure shell"),
        ("-n foo help shell", "Usage: kubectl secure shell"),
        ("help version", "kubectl-secure "),
    ],
)
def test_help_finds_its_command(workstation, line, start):
    assert output(workstation(*line.split())).startswith(start)


def test_completion_offers_no_flag_before_the_source(workstation):
    assert output(workstation("__complete", "credential", "-")) == ":4\n"
    assert output(workstation("__complete", "credential", "va")).startswith("vault\t")
