"""For someone who has only the refusal and a manifest to edit: which fields it is about, and what to do."""

import re
import shlex

from kubectl_secure.objects.api_schema import fields_of
from kubectl_secure.objects.findings import dotted
from kubectl_secure.rbac.roles import Denial, parse_denial
from kubectl_secure.refusals.engines.webhook import NO_DRY_RUN
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.reading import ByField, Refusal, read_violation
from kubectl_secure.refusals.requirement import Certainty, Relation, Requirement, pointer_to
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.refusals.vocabulary import CONTAINER, CONTAINER_CONTEXT, POD_CONTEXT
from kubectl_secure.refusals.words import offers_exemption
from kubectl_secure.repair.fields.field import Field
from kubectl_secure.repair.fields.table import FIELDS

NO_FIELD_NAMED = "the rule does not say which field is at fault; ask the cluster's administrators what it wants"
# Where the fields of each model are in a pod.
_MODELS = {
    "V1PodSpec": "/spec",
    "V1Container": CONTAINER,
    "V1SecurityContext": CONTAINER_CONTEXT,
    "V1PodSecurityContext": POD_CONTEXT,
}
# What cannot be an everyday word.
_FIELD_NAME = re.compile(r"[a-z]+[A-Z]\w*|hostname|subdomain|affinity|args")
_PARENTS = ("securityContext", "containers", "initContainers", "ephemeralContainers")


def read(violation: Violation) -> Refusal:
    """From its text alone."""
    return read_violation(violation, FIELDS)


def reported_fields(refusal: Refusal) -> dict[Field, list[Requirement]]:
    return as_fields(refusal.reported)


def as_fields(requirements: ByField) -> dict[Field, list[Requirement]]:
    """Without what was said only in passing."""
    fields = {field: found for field, found in requirements.items() if isinstance(field, Field)}
    return {field: [each for each in found if each.certainty > Certainty.POSSIBLE] for field, found in fields.items()}


def pointers(refusal: Refusal) -> list[str]:
    """JSON pointers into the pod. A container's index is 0 unless the text gives it, or `*` if it names several."""
    found = []
    for field, requirements in reported_fields(refusal).items():
        found += _pointers_for(field, requirements, is_exact=refusal.is_exact)
    container = refusal.container_path
    placed = [
        path.replace(CONTAINER, container) if container != CONTAINER and _is_unplaced(path, refusal) else path
        for path in found
    ]
    return list(dict.fromkeys(placed + other_pointers(refusal)))


def other_pointers(refusal: Refusal) -> list[str]:
    """The fields of a pod that the refusal names and that have no record. The API's schema knows their names."""
    if refusal.other_paths or refusal.reported or refusal.violation.is_formal:
        return refusal.other_paths
    names = []
    for word in refusal.words:
        parts = [part for part in word.text.split(".") if part not in ("spec", *_PARENTS)]
        if parts and (word.quoted or word.text.startswith("spec.") or _FIELD_NAME.fullmatch(parts[0])):
            names.append(parts[0])
    paths = []
    for name in dict.fromkeys(names):
        paths += [f"{parent}/{name}" for model, parent in _MODELS.items() if name in fields_of(model)][:1]
    return paths


def remedy(refusal: Refusal, *, flags: bool = True) -> str:
    general = not_about_the_pod(refusal)
    if general:
        return general
    advice = []
    for field, requirements in reported_fields(refusal).items():
        if is_ban(requirements) and field.removal:
            advice.append(field.removal)
        elif flags and field.is_users_to_supply and not field.advice and not field.units:
            advice.append(f"{field.remedy} ({' '.join(flags_for(field, requirements))})")
        else:
            advice.append(field.remedy)
    advice += [f"set {dotted(path)} as the rule wants" for path in other_pointers(refusal)]
    text = "; ".join(dict.fromkeys(advice)) or _without_a_field(refusal)
    return f"{text}; meeting any one provider is enough" if refusal.violation.is_alternative else text


def is_ban(requirements: list[Requirement]) -> bool:
    relations = {each.relation for each in requirements} - {Relation.NAMED}
    return bool(relations) and relations <= {Relation.ABSENT, Relation.ASSIGNED}


def flags_for(field: Field, requirements: list[Requirement]) -> list[str]:
    """With a placeholder for each value that the rule does not give."""
    values: dict[str, str] = {}
    for each in requirements:
        if field.units == (Unit.NONE,) and each.relation is Relation.EQUAL and each.certainty is Certainty.STATED:
            return [f"{field.flag} {shlex.quote(str(each.value))}"]
        if field.has_keys and each.key and each.relation is not Relation.ABSENT and not offers_exemption(each.key):
            is_given = each.relation is Relation.EQUAL and isinstance(each.value, str)
            values[each.key] = str(each.value) if is_given else values.get(each.key, "VALUE")
    return [f"{field.flag} {shlex.quote(f'{key}={value}')}" for key, value in values.items()] or [field.usage]


def not_about_the_pod(refusal: Refusal) -> str | None:
    violation = refusal.violation
    if violation.outage:
        if NO_DRY_RUN in violation.message:
            return "this is no verdict on the pod: the webhook can judge only a real request"
        return "this is no verdict on the pod: try again, and tell the cluster's administrators if it lasts"
    if violation.policy_error and not any(violation.requirements):
        return "this is no verdict on the pod: the policy itself failed, so tell the cluster's administrators"
    denial = parse_denial(violation.message) if violation.engine == "rbac" else None
    if denial:
        return _role_hint(denial)
    if violation.engine in ("psp", "scc") and not any(violation.requirements):
        return "no change to the pod helps: ask for the right to `use` one, or try another --service-account"
    if violation.engine == "quota" and not refusal.reported:
        return f"free some of it, or ask for more: kubectl describe quota {violation.policy}".strip()
    return None


def _without_a_field(refusal: Refusal) -> str:
    if refusal.violation.message.endswith("..."):
        return "the text was cut short, as kubectl get events does; kubectl describe on its object shows all of it"
    return NO_FIELD_NAMED


def _pointers_for(field: Field, requirements: list[Requirement], *, is_exact: bool) -> list[str]:
    if field.is_resource:
        sides = dict.fromkeys(each.key for each in requirements if each.key) or ("limits", "requests")
        container = re.match(r"/spec/\w*ontainers/\d+|", requirements[0].path)
        path = field.paths[0].replace(CONTAINER, container[0] if container and container[0] else CONTAINER)
        return [path.replace("*", side) for side in sides]
    if field.has_keys:
        keys = dict.fromkeys(each.key for each in requirements if each.key and not field.key_field)
        return [field.paths[0] + pointer_to(key) for key in keys] or [field.paths[0]]
    # A path from an expression has no indexes, and one from an engine may stop at the field's parent.
    paths = [each.path for each in requirements if not re.search(r"ontainers/\D|Profile$", each.path)]
    paths = [path for path in paths if field.key_in(path) is not None]
    if is_exact:
        # The engine's path says more than prose, which gives only the usual place.
        paths = [path for path in paths if path not in field.paths] or paths
    return paths or [field.paths[0]]


def _is_unplaced(path: str, refusal: Refusal) -> bool:
    given = {each.path for alternative in refusal.violation.requirements for each in alternative}
    return path not in given or refusal.violation.engine == "psa"


def _role_hint(denial: Denial) -> str:
    permission = denial.permission
    plural, slash, subresource = permission.resource.partition("/")
    resource = ".".join(filter(None, (plural, permission.group))) + slash + subresource
    role = f"role kubectl-secure -n {denial.namespace}" if denial.namespace else "clusterrole kubectl-secure"
    return f"ask to be bound to this role: kubectl create {role} --verb={permission.verb} --resource={resource}"
