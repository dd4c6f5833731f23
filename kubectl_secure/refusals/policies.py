"""What a policy object says of the rule that refused a pod. It gives candidates, and never a verdict."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.quantity import RESOURCES, parse_quantity
from kubectl_secure.refusals.cel import read_cel
from kubectl_secure.refusals.kyverno_patterns import denied_conditions, pattern_requirements
from kubectl_secure.refusals.requirement import (
    NO_REQUIREMENTS,
    Alternatives,
    Relation,
    Requirement,
    all_of,
    any_of,
    only,
)
from kubectl_secure.refusals.vocabulary import CONTAINER

_DEADLINE = "/spec/activeDeadlineSeconds"
_RESOURCES = f"{CONTAINER}/resources"
# What takes a pod out of a quota of each scope.
_LEAVES_SCOPE = {
    "Terminating": Requirement(_DEADLINE, Relation.ABSENT),
    "NotTerminating": Requirement(_DEADLINE, Relation.PRESENT),
    "BestEffort": Requirement(f"{_RESOURCES}/requests", Relation.PRESENT),
    "NotBestEffort": Requirement(_RESOURCES, Relation.ABSENT),
}


@dataclass(frozen=True)
class PolicyEvidence:
    # What the rule asks, besides what its refusal said.
    requirements: Alternatives = NO_REQUIREMENTS
    # Ways for the pod not to fall under the rule at all.
    other_ways: Alternatives = NO_REQUIREMENTS
    # The rest of the rule, to be read as prose is.
    text: str = ""


def kyverno_rule(policy: Object, rule_name: str, config_maps: list[Object]) -> PolicyEvidence:
    """For a Policy or a ClusterPolicy. `config_maps` are those that the rule takes values from."""
    rule = find_kyverno_rule(policy, rule_name)
    validate = rule.get("validate") or {}
    data = [config_map.get("data") or {} for config_map in config_maps]
    return PolicyEvidence(_validation(validate), text=_flatten([_without_messages(validate), data]))


def find_kyverno_rule(policy: Object, rule_name: str) -> Object:
    name = rule_name.removeprefix("autogen-").removeprefix("cronjob-")
    return next((rule for rule in dig(policy, "spec", "rules") or [] if rule.get("name") == name), {})


def cel_policy(spec: Object, message: str, parameters: object = None) -> PolicyEvidence:
    """For a ValidatingAdmissionPolicy, Kyverno's ValidatingPolicy, and the `cel` of a Kyverno rule."""
    validations = spec.get("validations") or spec.get("expressions") or []
    # Only the first validation that fails is reported. If its message is computed, it may be any that has no other.
    failed = [each for each in validations if " ".join(str(each.get("message")).split()) in message]
    failed = failed or [each for each in validations if each.get("messageExpression") or not each.get("message")]
    expressions = [each.get("expression") or "" for each in failed or validations]
    variables = {each["name"]: each["expression"] for each in spec.get("variables") or []}
    readings = [read_cel(expression, variables, parameters) for expression in expressions]
    unread = [text for text, reading in zip(expressions, readings, strict=True) if not reading.complete]
    text = " ".join([*unread, *variables.values(), _flatten(parameters)]) if unread else ""
    return PolicyEvidence(all_of(reading.alternatives for reading in readings), text=text)


def gatekeeper_constraint(constraint: Object) -> PolicyEvidence:
    """Each template gives its parameters its own meaning, so only their names and values can be used."""
    return PolicyEvidence(text=_flatten(dig(constraint, "spec", "parameters")))


def quota_scopes(quota: Object) -> PolicyEvidence:
    selected = dig(quota, "spec", "scopeSelector", "matchExpressions") or []
    scopes = [*(dig(quota, "spec", "scopes") or []), *(each["scopeName"] for each in selected)]
    return PolicyEvidence(other_ways=any_of(only(_LEAVES_SCOPE[scope]) for scope in scopes if scope in _LEAVES_SCOPE))


def limit_range_bounds(limit_range: Object) -> Iterator[Requirement]:
    kinds = (
        ("min", "requests", Relation.AT_LEAST),
        ("max", "limits", Relation.AT_MOST),
        ("maxLimitRequestRatio", "limits", Relation.MAX_RATIO),
    )
    for limit in dig(limit_range, "spec", "limits") or []:
        for key, side, relation in kinds:
            for resource in RESOURCES:
                value: Decimal | None = parse_quantity(dig(limit, key, resource))
                if value and limit.get("type") == "Container":
                    yield Requirement(f"{_RESOURCES}/{side}/{resource}", relation, value, if_present=True)


def _validation(validate: Object) -> Alternatives:
    parts = [
        pattern_requirements(validate.get("pattern")),
        any_of(map(pattern_requirements, validate.get("anyPattern") or [])),
        denied_conditions(dig(validate, "deny", "conditions")),
        cel_policy(validate.get("cel") or {}, "").requirements,
    ]
    return all_of([*parts, *map(_validation, validate.get("foreach") or [])])


def _without_messages(validate: Object) -> Object:
    """Patterns are read in full elsewhere, and the message is the refusal itself."""
    return {key: value for key, value in validate.items() if key not in ("message", "pattern", "anyPattern")}


def _flatten(value: object) -> str:
    """As `runAsUser: ranges: min: 100, max: 200`."""
    if not value:
        return ""
    text = json.dumps(value, ensure_ascii=False)
    return text.replace('": ', ": ").replace('{"', "{").replace("{", "").replace("}", "")
