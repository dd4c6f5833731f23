"""The requirements that are read from expressions and from policy objects."""

from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secure.refusals.cel import read_cel
from kubectl_secure.refusals.examples import example_matching
from kubectl_secure.refusals.kyverno_patterns import denied_conditions, pattern_requirements
from kubectl_secure.refusals.parse import parse_refusal
from kubectl_secure.refusals.policies import cel_policy, kyverno_rule
from kubectl_secure.refusals.reading import read_violation
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.fields.table import FIELDS
from tests.harness.shared_data import rows, shared


def in_short(alternatives):
    """Each requirement as its field's name, its relation and its value."""
    return [
        sorted({(each.path.rpartition("/")[2], each.relation.name, each.value) for each in way}, key=str)
        for way in alternatives
    ]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("object.spec.?activeDeadlineSeconds.orValue(7) <= 20 * 60", [[("activeDeadlineSeconds", "AT_MOST", 1200)]]),
        ("1000 < object.spec.securityContext.runAsUser", [[("runAsUser", "ABOVE", 1000)]]),
        ("!object.spec.containers.exists(c, c.stdin)", [[("stdin", "EQUAL", False)]]),
        (
            "!has(object.spec.os) || object.spec.os.name == 'linux'",
            [[("os", "ABSENT", None)], [("name", "EQUAL", "linux")]],
        ),
        ("['a', 'b'].all(k, k in object.metadata.labels)", [[("a", "PRESENT", None), ("b", "PRESENT", None)]]),
        (
            "object.spec.containers.all(c, !quantity(c.resources.limits['cpu']).isGreaterThan(quantity('300m')))",
            [[("cpu", "AT_MOST", Decimal("0.3"))]],
        ),
        (
            "object.spec.containers.all(c, quantity(c.resources.limits.memory).compareTo(quantity('1Ki')) < 1)",
            [[("memory", "AT_MOST", 1024)]],
        ),
        (
            "object.spec.containers.all(c, 2 * int(c.resources.requests.cpu) >= int(c.resources.limits.cpu))",
            [[("cpu", "MAX_RATIO", 2)]],
        ),
        ("size(object.metadata.name) < 20", [[("name", "MAX_LENGTH", 19)]]),
    ],
)
def test_an_expression(expression, expected):
    reading = read_cel(expression)
    assert (in_short(reading.alternatives), reading.complete) == (expected, True)


def test_variables_and_parameters_are_read_where_the_policy_can_be():
    expression = "variables.user >= params.data.lowest"
    assert not read_cel(expression).complete
    spec = {"variables": [{"name": "user", "expression": "object.spec.securityContext.runAsUser"}]}
    spec["validations"] = [{"expression": "false", "message": "Other."}, {"expression": expression, "message": "Low."}]
    evidence = cel_policy(spec, "Low.", {"data": {"lowest": 500}})
    assert in_short(evidence.requirements) == [[("runAsUser", "AT_LEAST", 500)]]


@pytest.mark.parametrize(
    "expression",
    ["(" * 5000, "!" * 5000 + "a", "a" + ".b" * 5000, "1" + " + 1" * 5000, "variables.loop", "'open"],
    ids=range(6),
)
def test_an_expression_past_the_limits_is_left_unread(expression):
    assert not read_cel(expression, {"loop": "variables.loop && variables.loop"}).complete


TOKENS = [
    *(
        "object",
        ".spec",
        ".all(c, ",
        ".exists(",
        ".filter(c, ",
        "c",
        ")",
        "(",
        "[",
        "]",
        "has(",
        "size(",
        " && ",
        " || ",
    ),
    *(
        " == ",
        " < ",
        " in ",
        " * ",
        " / ",
        "0",
        "9" * 19,
        "'a'",
        " ? ",
        " : ",
        "!",
        "-",
        "true",
        "null",
        ", ",
        "quantity(",
    ),
    *(".compareTo(", ".orValue(", "()", "{", "}"),
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(TOKENS), max_size=10).map("".join))
def test_no_expression_makes_the_reader_raise(expression):
    assert read_cel(expression).alternatives


def test_a_pattern():
    context = {"runAsUser": ">=10 & <=20", "=(fsGroup)": 7, "X(sysctls)": None, "(runAsGroup)": 1}
    found = in_short(pattern_requirements({"spec": {"securityContext": context}}))
    assert found == [
        [
            ("fsGroup", "EQUAL", 7),
            ("runAsUser", "AT_LEAST", 10),
            ("runAsUser", "AT_MOST", 20),
            ("sysctls", "ABSENT", None),
        ]
    ]


def test_a_deny_condition_is_turned_round():
    condition = {"key": "{{ element.securityContext.runAsUser || `0` }}", "operator": "LessThan", "value": 100}
    assert in_short(denied_conditions({"any": [condition]})) == [[("runAsUser", "AT_LEAST", 100)]]


@pytest.mark.parametrize(
    ("pattern", "example"),
    [("^v[0-9][.][0-9]$", "v1.1"), ("^(dev|prod)-[a-z]{3}$", "dev-ahb"), (r"^CHG\d{4}(-x)?$", "CHG1122")],
)
def test_an_example_of_a_regular_expression(pattern, example):
    assert example_matching(pattern, "a1b2") == example


def test_every_rule_of_kyvernos_library_can_be_read():
    named = []
    for path in sorted(shared("data/kyverno").rglob("*.yaml")):
        for policy in yaml.safe_load_all(path.read_text()):
            for rule in (rule for rule in policy["spec"]["rules"] if "validate" in rule):
                evidence = kyverno_rule(policy, rule["name"], [])
                named.append(any(read_violation(Violation("kyverno", "p", "No."), FIELDS, evidence).alternatives))
    assert sum(named) > 0.8 * len(named)


def test_a_recorded_message_is_an_error_only_where_the_engine_failed():
    for row in rows("data/engine-messages.jsonl"):
        violations = parse_refusal(row["text"])
        assert {each.engine for each in violations} == {row["printed_by"].split()[0].lower()}, row
        assert all(each.policy and ".svc" not in each.policy for each in violations), row
        has_failed = any(
            sign in row["text"] for sign in ("failed to resolve", "no such key", "failed to evaluate policy")
        )
        assert any(each.policy_error for each in violations) == has_failed, row
