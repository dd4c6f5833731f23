import copy
import random

import pytest

from kubectl_secure.check.offline import judge
from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.findings import Edit, pointer
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.levels import Level, check_pod, parse_level, strictest_level
from tests.harness.generated_pods import generate, restricted_pod

RESTRICTED = Level("restricted")
LEVELS = [Level(name, minor) for name in ("baseline", "restricted") for minor in (0, 18, 22, 25, 34, None)]


def edited(pod, findings):
    return Workload(pod).edited(edit for finding in findings for edit in finding.edits).manifest


def nodes(value, path=()):
    """Every path within the value, with what is there."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return
    for key, item in value.items():
        yield (*path, key), item
        yield from nodes(item, (*path, key))


def pod_with(*contexts, **spec):
    containers = [{"name": f"c{index}", "securityContext": context} for index, context in enumerate(contexts)]
    return {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers, **spec}}


@pytest.mark.parametrize("level", LEVELS, ids=str)
def test_all_edits_make_a_pod_pass_and_harmless_ones_only_add(level):
    rng = random.Random(str(level))
    for _ in range(200):
        pod = generate(rng, max_changes=14)
        findings = check_pod(pod, level)
        assert all(finding.edits and finding.fields and finding.remedy for finding in findings)
        assert check_pod(edited(pod, findings), level) == []
        fixed = edited(pod, [finding for finding in findings if finding.harmless])
        assert all(dig(fixed, *path) == value for path, value in nodes(pod) if not isinstance(value, dict | list))
        assert not any(finding.harmless for finding in check_pod(fixed, level))


def test_no_shape_of_pod_raises_or_gets_an_edit_that_cannot_be_made():
    rng = random.Random(0)
    for _ in range(1500):
        pod = generate(rng, max_changes=14)
        path, _ = rng.choice([node for node in nodes(pod) if node[0] != ("kind",)])
        dig(pod, *path[:-1])[path[-1]] = rng.choice([None, 0, 1.5, True, "x", [], [None], [[]], [{}], {}, {1: {}}])
        before = copy.deepcopy(pod)
        findings = judge(Workload(pod), rng.choice(LEVELS)).findings
        assert pod == before
        assert all(repr(edited(pod, [finding])) != repr(pod) for finding in findings if finding.edits)


def test_a_bare_pod_needs_only_harmless_edits_made_on_the_pod_where_they_can_be():
    findings = check_pod(pod_with(None), RESTRICTED)
    assert all(finding.harmless for finding in findings)
    assert {pointer(edit.path): edit.value for finding in findings for edit in finding.edits} == {
        "/spec/containers/0/securityContext/allowPrivilegeEscalation": False,
        "/spec/containers/0/securityContext/capabilities/drop": ["ALL"],
        "/spec/securityContext/runAsNonRoot": True,
        "/spec/securityContext/seccompProfile/type": "RuntimeDefault",
    }


@pytest.mark.parametrize(
    ("context", "rule"),
    [
        ({"privileged": True}, "allowPrivilegeEscalation"),
        ({"privileged": True}, "capabilities_restricted"),
        ({"capabilities": {"add": ["CAP_SYS_ADMIN"]}}, "allowPrivilegeEscalation"),
        ({"allowPrivilegeEscalation": True}, "allowPrivilegeEscalation"),
        ({"runAsUser": 0}, "runAsNonRoot"),
        ({"runAsNonRoot": False}, "runAsNonRoot"),
        ({"seccompProfile": {"type": "Unconfined"}}, "seccompProfile_restricted"),
        ({"procMount": "Unmasked"}, "procMount_restricted"),
    ],
)
def test_going_against_a_choice_is_not_harmless(context, rule):
    assert [finding.harmless for finding in check_pod(pod_with(context), RESTRICTED) if finding.rule == rule] == [False]


def test_a_container_that_chose_root_keeps_run_as_non_root_off_the_pod():
    findings = check_pod(pod_with({"runAsUser": 0}, {"runAsUser": 5}), RESTRICTED)
    assert [finding.edits for finding in findings if finding.rule == "runAsNonRoot" and finding.harmless] == [
        (Edit(("spec", "containers", 1, "securityContext", "runAsNonRoot"), True),)
    ]


def test_host_network_makes_a_host_port_of_a_container_port():
    template = {"spec": {"hostNetwork": True, "containers": [{"ports": [{"containerPort": 80}]}]}}
    assert {finding.rule: finding.fields for finding in check_pod(template, Level("baseline"))} == {
        "hostNamespaces": ("/spec/hostNetwork",),
        "hostPorts": ("/spec/containers/0/ports/0/containerPort",),
    }


@pytest.mark.parametrize(
    ("context", "minor", "expected"),
    [
        ({}, 34, "restricted"),
        ({"runAsUser": 0}, 34, "baseline"),
        ({"runAsUser": 0, "runAsNonRoot": False}, 35, "restricted"),
        ({"procMount": "Unmasked"}, 34, "privileged"),
        ({"procMount": "Unmasked"}, None, "baseline"),
    ],
)
def test_the_strictest_level_of_a_pod_in_a_user_namespace(context, minor, expected):
    pod = restricted_pod()
    pod["spec"]["hostUsers"] = False
    pod["spec"]["containers"][0]["securityContext"] |= context
    assert strictest_level(pod, minor) == expected


def test_levels_are_written_as_the_server_writes_them():
    assert str(parse_level("restricted:v1.34")) == "restricted:v1.34"
    assert parse_level("baseline") == parse_level("baseline:latest") == Level("baseline", None)


@pytest.mark.parametrize("text", ["", "strict", "restricted:", "restricted:1.34", "restricted:v2.0", "baseline:v1.03"])
def test_a_bad_level_is_refused(text):
    with pytest.raises(ValueError, match=r"^must "):
        parse_level(text)
