"""kubectl's ways of writing flags, and flags that are wrong."""

import shlex

import pytest

from tests.harness.results import usage_error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shel", "did you mean 'shell'?"),
        ("shell --imgae x", "--image"),
        ("shell --image", "requires an argument"),
        ("shell ls -l", "-l"),
        ("shell ls /tmp", "the command goes after --"),
        ("shell ''", "no runtime named ''"),
        ("shell --uid -1", "--uid: '-1' is not a number"),
        ("shell --gid 2147483648", "--gid: '2147483648' is not a number"),
        ("shell --memory 512m", "--memory: '512m' is not an amount"),
        ("shell --cpu 2:1", "request above its limit"),
        ("shell --env NAME", "--env: write KEY=VALUE"),
        ("shell -l 'a=b c'", "not a label value"),
        ("shell --workdir tmp", "not an absolute path"),
        ("shell --mount data", "no mount named 'data'"),
        ("shell --mount pvc:data:relative", "is not KIND:SOURCE"),
        ("shell --mount secret:s:rw", "cannot be writable"),
        ("shell --mount all", "names no mounts"),
        ("shell --timeout soon", "not a duration"),
        ("shell --dry-run server", "with an equals sign"),
        ("shell -o yaml", "-o needs --dry-run"),
        ("shell --dry-run -o wide", "'wide' is not one of"),
        ("shell --writable", "--writable needs --like"),
        ("shell --like ''", "is not TYPE/NAME"),
        ("shell --like deploy/", "is not TYPE/NAME"),
        ("shell --like svc/web", "not a kind of workload"),
        ("shell --config ''", "--config needs"),
        ("shell --config absent.yaml", "cannot read absent.yaml"),
        ("shell --keep=", "takes true or false"),
        ("shell --warnings-as-errors", "not supported"),
        ("run --image i", "give the pod a name"),
        ("run Web --image i", "not a valid name"),
        ("run web", "--image is required"),
        ("run web --image i -t", "-t needs -i"),
        ("run web --image i --rm", "--rm needs --attach"),
        ("run web --image i --expose", "--expose needs --port"),
        ("run web --image i -i --dry-run=server", "--dry-run cannot go with"),
        ("run web --image i --overrides {", "not valid JSON"),
        ("run web --image i --overrides []", "--override-type=json"),
        ("""run web --image i --overrides '{"kind":null}'""", "kind Pod"),
        ("""run web --image i --overrides '{"metadata":{"namespace":"x"}}'""", "use -n"),
        ("run web --image i -o jsonpath={", "jsonpath"),
    ],
)
def test_a_bad_flag_is_one_line_and_creates_nothing(namespace, line, message):
    assert message in usage_error(namespace.secure(*shlex.split(line)))
    assert namespace.pods() == []
