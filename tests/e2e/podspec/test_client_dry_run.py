"""The pod that is printed without a cluster, checked against kubectl where kubectl has a view."""

import json
import shlex

import pytest
import yaml

from tests.harness.results import OUR_LABELS, output, variables


def test_kubectl_reads_our_yaml_back_the_same(namespace):
    values = ["y", "N", "on", "1e3", "0o7", "010", "1_000", "1:30", "~", "null", "", " a", "a\n", "\na \n\n", "="]
    values += [".5", ".inf", "<<", "2024-01-01", "é\u2028\x85😀", "\ta\nb", "a: #b", "a\r\nb", "-", "0x1F", "+_1"]
    flags = [f"--env=V{index}={value}" for index, value in enumerate(values)]
    text = output(namespace.secure("run", "web", "--image=i", "--dry-run=client", "-oyaml", "-l", "y=n", *flags))
    read = json.loads(namespace.kubectl("create", "--dry-run=server", "-f-", "-ojson", input=text).stdout)
    assert list(variables(read).values()) == values
    assert read["metadata"]["labels"]["y"] == "n"


@pytest.mark.parametrize(
    "flags",
    ["", "-oname", "-ojsonpath={.metadata.name}", "-ogo-template={{.kind}}", "-ogo-template --template={{.kind}}"],
)
def test_formats_print_what_kubectl_prints(namespace, flags):
    line = ["run", "web", "--image=i", "--dry-run=client", "--port=80", "--expose", *flags.split()]
    assert output(namespace.secure(*line)) == namespace.kubectl(*line).stdout


def _objects(text: str) -> list[dict]:
    *services, pod = filter(None, yaml.safe_load_all(text))
    return _meaning([pod, *(service["spec"] for service in services)])


def _meaning(value):
    """Without what is empty, what is a default, and what hardening adds."""
    if isinstance(value, list):
        return [_meaning(item) for item in value]
    if not isinstance(value, dict):
        return value
    ours = ("securityContext", "automountServiceAccountToken", "dnsPolicy", "namespace", *OUR_LABELS)
    return {key: kept for key, item in value.items() if key not in ours and (kept := _meaning(item))}


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "a -- b -c ''",
        "--command -- sh -c 'echo $HOME'",
        "--env A=1,2 --env B=x=y --env C= -- '$(A)'",
        "-l a=b,c=d --annotations x/y=1,2 --annotations z=",
        "--restart OnFailure --image-pull-policy Never --port 80",
        "--port 80 --expose",
        "--port 80 --expose -l a=b",
        "-i --attach=false",
        "-it --attach=false --leave-stdin-open",
        """--overrides '{"apiVersion":"v1","spec":{"nodeSelector":{"a":"b"}}}'""",
        """--override-type merge --overrides '{"spec":{"containers":[{"name":"c","image":"j"}]}}'""",
        """--env A=1 --override-type strategic --overrides """
        """'{"spec":{"containers":[{"name":"web","env":[{"name":"A","value":"2"}]}]}}'""",
        """--override-type json --overrides '[{"op":"add","path":"/spec/containers/0/args","value":["x"]}]'""",
    ],
)
def test_run_makes_the_pod_that_kubectl_makes(namespace, flags):
    line = ["run", "web", "--image=i", "--dry-run=client", "-oyaml", *shlex.split(flags)]
    ours, theirs = output(namespace.secure(*line)), namespace.kubectl(*line).stdout
    assert _objects(ours) == _objects(theirs)
