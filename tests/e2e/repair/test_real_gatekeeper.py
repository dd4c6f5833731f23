"""Repairs and `check` under a real Gatekeeper. docs/testing.md says how to provide one."""

import json
import re

import pytest
from kubernetes.utils import parse_quantity

from tests.harness.admission.plain_pod import dry_run_plain_pod, plain_pod
from tests.harness.admission.policy_namespace import SHELL, amount, effective
from tests.harness.admission.real_gatekeeper import template
from tests.harness.admission.stand_ins import GATEKEEPER, gatekeeper_denial

SHOW_USER = ("shell", "--image=lab.invalid/root:1", "--", "id", "-u")

LABELS_REGO = """
violation[{"msg": sprintf("the pod has no label %v", [key])}] {
    key := input.parameters.keys[_]
    not input.review.object.metadata.labels[key]
}
"""
LABELS_CEL = {
    "expression": "variables.params.keys.all(key, key in object.metadata.?labels.orValue({}))",
    "messageExpression": "'a label is absent, requires all of: ' + variables.params.keys.join(', ')",
}
ROOT_REGO = """
violation[{"msg": sprintf("%v can write to its root filesystem", [container.name])}] {
    container := input.review.object.spec.containers[_]
    not container.securityContext.readOnlyRootFilesystem
}
"""
ROOT_CEL = {
    "expression": "object.spec.containers.all(c, c.?securityContext.?readOnlyRootFilesystem.orValue(false))",
    "message": "the root filesystem must be read-only",
}
# The messages of these two give no value, so only the constraint's parameters can.
USER_REGO = """
violation[{"msg": "the container's UID is not allowed"}] {
    container := input.review.object.spec.containers[_]
    not allowed(container)
}
allowed(container) {
    of_pod := object.get(input.review.object.spec, ["securityContext", "runAsUser"], 0)
    user := object.get(container, ["securityContext", "runAsUser"], of_pod)
    user >= input.parameters.runAsUser.min
    user <= input.parameters.runAsUser.max
}
"""
MEMORY_REGO = """
violation[{"msg": "the memory limit is missing or too high"}] {
    container := input.review.object.spec.containers[_]
    not allowed(container)
}
allowed(container) {
    units.parse_bytes(container.resources.limits.memory) <= units.parse_bytes(input.parameters.memory)
}
"""
USERS = {"runAsUser": {"min": 73400, "max": 73499}}


@pytest.fixture(scope="module")
def templates(gatekeeper_cluster):
    """They are installed together, since each generated policy takes 30 s to come into force."""
    with (
        template(gatekeeper_cluster, LABELS_REGO, [LABELS_CEL]) as labels,
        template(gatekeeper_cluster, ROOT_REGO, [ROOT_CEL]) as root,
        template(gatekeeper_cluster, LABELS_REGO) as rego_labels,
        template(gatekeeper_cluster, USER_REGO) as user,
        template(gatekeeper_cluster, MEMORY_REGO) as memory,
    ):
        yield {"labels": labels, "root": root, "rego labels": rego_labels, "user": user, "memory": memory}


def label_keys(hints: str) -> set[str]:
    values = re.findall(r"--labels[ =](\S+)", hints)
    return {pair.partition("=")[0] for value in values for pair in value.split(",")}


def check(gatekeeper_namespace, kind: str) -> tuple[int, list[dict]]:
    """The exit code and the findings for a workload of plain pods."""
    document = plain_pod(gatekeeper_namespace.namespace.name)
    if kind == "Deployment":
        labels = {"app": "plain"}
        pod_template = {"metadata": {"labels": labels}, "spec": document["spec"]}
        spec = {"selector": {"matchLabels": labels}, "template": pod_template}
        document |= {"apiVersion": "apps/v1", "kind": kind, "spec": spec}
    done = gatekeeper_namespace.namespace.secure("check", "-f-", "-ojson", input=json.dumps(document).encode())
    assert done.stdout, done.stderr.decode()
    (result,) = json.loads(done.stdout)["results"]
    return done.returncode, result["findings"]


def test_a_repair_for_a_generated_policy_is_put_down_to_the_constraint(gatekeeper_namespace, templates):
    constraint = gatekeeper_namespace.constrain(templates["root"], {})
    outcome = gatekeeper_namespace.admitted()
    assert effective(outcome.pod, "readOnlyRootFilesystem")
    assert outcome.engines == {"gatekeeper"}
    assert all(constraint in repair["policy"] for repair in outcome.repairs)


@pytest.mark.parametrize("keys", [["orchard"], ["orchard", "example.com/crop"]], ids=["one", "two"])
@pytest.mark.parametrize("name", ["labels", "rego labels"])
def test_the_labels_that_a_constraint_requires_are_asked_for(gatekeeper_namespace, templates, name, keys):
    constraint = gatekeeper_namespace.constrain(templates[name], {"keys": keys})
    outcome = gatekeeper_namespace.refused()
    assert label_keys(outcome.hints) == set(keys)
    assert "Gatekeeper" in outcome.stderr
    assert constraint in outcome.stderr
    assert gatekeeper_namespace.admitted(*SHELL, *(f"--labels={key}=a" for key in keys)).repairs == []


@pytest.mark.parametrize("kind", ["Pod", "Deployment"])
@pytest.mark.parametrize(
    ("name", "parameters"), [("labels", {"keys": ["orchard"]}), ("root", {})], ids=["labels", "root"]
)
def test_check_gives_one_finding_for_a_constraint(gatekeeper_namespace, templates, kind, name, parameters):
    constraint = gatekeeper_namespace.constrain(templates[name], parameters)
    code, findings = check(gatekeeper_namespace, kind)
    assert (code, [(each["severity"], each["engine"]) for each in findings]) == (77, [("violation", "gatekeeper")])
    assert constraint in findings[0]["rule"]


def test_check_gives_one_finding_where_the_generated_policy_and_the_webhook_both_warn(gatekeeper_namespace, templates):
    constraint = gatekeeper_namespace.constrain(templates["root"], {}, action="warn")
    assert dry_run_plain_pod(gatekeeper_namespace.namespace).headers["Warning"].count(constraint) == 2
    code, findings = check(gatekeeper_namespace, "Deployment")
    assert (code, [(each["severity"], each["engine"]) for each in findings]) == (0, [("warning", "gatekeeper")])


def test_readable_parameters_give_the_user(gatekeeper_namespace, templates):
    constraint = gatekeeper_namespace.constrain(templates["user"], USERS, readable=True)
    outcome = gatekeeper_namespace.admitted(*SHOW_USER)
    assert 73400 <= int(outcome.stdout) <= 73499
    assert outcome.engines == {"gatekeeper"}
    assert all(constraint in repair["policy"] for repair in outcome.repairs)


def test_a_user_that_only_unreadable_parameters_hold_is_asked_for(gatekeeper_namespace, templates):
    gatekeeper_namespace.constrain(templates["user"], USERS)
    assert "--uid" in gatekeeper_namespace.refused().hints
    assert gatekeeper_namespace.admitted(*SHELL, "--uid=73400").repairs == []


def test_readable_parameters_give_the_limit_nearest_our_default(gatekeeper_namespace, templates):
    gatekeeper_namespace.constrain(templates["memory"], {"memory": "88Mi"}, readable=True)
    assert amount(gatekeeper_namespace.admitted().pod, "limits", "memory") == parse_quantity("88Mi")


def test_a_rego_constraint_behind_a_generated_policy(gatekeeper_namespace, templates):
    gatekeeper_namespace.constrain(templates["user"], USERS, readable=True)
    gatekeeper_namespace.constrain(templates["root"], {})
    outcome = gatekeeper_namespace.admitted()
    assert 73400 <= effective(outcome.pod, "runAsUser") <= 73499
    assert effective(outcome.pod, "readOnlyRootFilesystem")
    assert outcome.engines == {"gatekeeper"}


def test_the_stand_in_answers_as_gatekeeper_does(gatekeeper_namespace, templates):
    constraint = gatekeeper_namespace.constrain(templates["rego labels"], {"keys": ["a", "b"]})
    real = dry_run_plain_pod(gatekeeper_namespace.namespace).json()
    stand_in = gatekeeper_denial((constraint, f"the pod has no label {key}") for key in "ab").status
    assert real["message"] == f'admission webhook "{GATEKEEPER}" denied the request: {stand_in["message"]}'
    assert (real["code"], real["reason"]) == (stand_in["code"], stand_in["reason"])
