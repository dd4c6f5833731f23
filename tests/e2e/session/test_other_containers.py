"""Pods that hold other containers beside the one that runs the command."""

import json

import pytest

ROOT = "lab.invalid/root:1"
NUMERIC = "lab.invalid/numeric:1"


def overrides(**spec):
    return "--overrides=" + json.dumps({"spec": spec})


@pytest.mark.parametrize("command", [("shell",), ("run", "once", "--rm", "-i", "--command")])
def test_a_program_that_another_container_lacks_is_put_down_to_it(policy_namespace, command):
    setup = {"name": "setup", "image": ROOT, "command": ["absent"]}
    flags = (f"--image={NUMERIC}", "--uid=1234", overrides(initContainers=[setup]))
    outcome = policy_namespace.secure(*command, *flags, "--", "true")
    assert (outcome.code, outcome.stderr) == (
        69,
        "error: container setup cannot start: absent: not found in the image\n",
    )
