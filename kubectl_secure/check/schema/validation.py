"""Compare a workload with the API's schema: unknown or misplaced fields, wrong types, and invalid values."""

import functools
import re
from typing import Any

from kubectl_secure.check.schema.security import invalid_settings
from kubectl_secure.objects.api_schema import (
    ENUM_VALUES,
    FieldType,
    TypeKind,
    fields_of,
    intended_value,
    normalize_spelling,
)
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit, FieldPath, Finding, pointer
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.pod_view import PodView

# The release of Kubernetes that stopped serving each API version.
_REMOVED_IN = {
    "extensions/v1beta1": "1.16",
    "apps/v1beta1": "1.16",
    "apps/v1beta2": "1.16",
    "batch/v2alpha1": "1.21",
    "batch/v1beta1": "1.25",
}
# These are false when unset, so `fix` may remove a misplaced `false`.
_FALSE_BY_DEFAULT = ("hostNetwork", "hostPID", "hostIPC", "privileged")
# Writing one of these in place of its misspelling loosens nothing, so `fix` may do it.
_SECURE_VALUES = ("Default", "RuntimeDefault")
# The models whose fields people put in one another's place, and the words for each.
_PLACES = {
    "V1PodSpec": "the pod's spec",
    "V1PodSecurityContext": "the pod's securityContext",
    "V1Container": "a container",
    "V1SecurityContext": "a container's securityContext",
    "V1Capabilities": "a container's securityContext.capabilities",
    "V1ResourceRequirements": "a container's resources",
    "V1ObjectMeta": "metadata",
}
_QUANTITY = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?\s*")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
# Most values are one of these and of the right type. Comparing the kinds first saves a call and a path for each.
_KIND_OF_SCALAR: dict[type, TypeKind] = {str: "str", int: "int", bool: "bool"}
_TYPE_IN_WORDS: dict[TypeKind, str] = {
    "str": "a string",
    "enum": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "int-or-string": "a whole number or a string",
    "datetime": "a time such as 2025-01-31T12:00:00Z",
    "quantity": "a quantity such as 500m or 64Mi",
    "list": "a list",
    "map": "a mapping",
    "model": "a mapping",
}


def check_schema(workload: Workload) -> list[Finding]:
    validator = _Validator(workload)
    if not workload.embedded:
        validator.check_api_version()
        validator.check_object()
        validator.check_has_containers()
    elif not workload.is_fragment:
        # A custom resource has its own schema, so only these parts of its pod are held to the built-in one.
        validator.check_security_contexts(workload.embedded.path)
        validator.findings += [each for each in miscased_fields(workload) if each not in validator.findings]
    # What a part of a pod lacks, such as the container that an annotation names, its operator may add.
    if not workload.is_partial:
        validator.check_security_settings()
    return validator.findings


def miscased_fields(workload: Workload) -> list[Finding]:
    """A custom resource may add fields to its pod, but one that differs from a real field only by case is a typo."""
    if not workload.embedded or workload.is_fragment:
        return []
    validator = _Validator(workload)
    validator.check_fields(workload.template["spec"], "V1PodSpec", workload.embedded.path)
    return validator.miscased


class _Validator:
    """Collects the findings about one workload. Paths start at the root of the whole object."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.findings: list[Finding] = []
        # Those of the findings that are about a field whose name is wrong only in its case.
        self.miscased: list[Finding] = []

    def check_api_version(self) -> None:
        kind = WORKLOAD_KINDS[self._workload.kind]
        given = self._workload.manifest.get("apiVersion")
        if given == kind.api_version:
            return
        message = f"{kind.name} is not served as {given}" if given else "apiVersion is missing"
        if str(given) in _REMOVED_IN:
            message += f" since Kubernetes {_REMOVED_IN[str(given)]}"
        self._report("api-version", message, f"Use apiVersion: {kind.api_version}.", ("apiVersion",))

    def check_object(self) -> None:
        """Of a kind for which the `kubernetes` package has no model, only the pod template can be checked."""
        workload = self._workload
        model = f"V1{workload.kind}"
        if fields_of(model):
            self.check_fields(workload.manifest, model, ())
        else:
            self.check_fields(workload.template, "V1PodTemplateSpec", workload.template_path)

    def check_has_containers(self) -> None:
        path = (*self._workload.template_path, "spec", "containers")
        if dig(self._workload.manifest, *path) in (None, []):
            self._report("missing-field", "the pod has no containers", f"List them in {_format_path(path)}.", path)

    def check_security_contexts(self, spec_path: FieldPath) -> None:
        pod = PodView(self._workload.template)
        for scope in pod.scopes:
            model = "V1PodSecurityContext" if scope is pod.pod_scope else "V1SecurityContext"
            path_in_spec = scope.context_path()[1:]
            self._check_value(scope.fields.get("securityContext"), FieldType("model", model), spec_path + path_in_spec)

    def check_security_settings(self) -> None:
        for setting in invalid_settings(self._workload.template):
            message = f"{_format_path(setting.path)} {setting.problem}"
            fields = (pointer(setting.path),)
            self.findings.append(Finding("schema", "invalid-value", message, setting.remedy, fields))

    def check_fields(self, mapping: Object, model: str, path: FieldPath) -> None:
        field_types = fields_of(model)
        for key, value in mapping.items():
            expected = field_types.get(key)
            if expected is None:
                self._report_unknown_field(key, value, model, path)
            elif _KIND_OF_SCALAR.get(type(value)) != expected.kind:
                self._check_value(value, expected, (*path, key))

    def _check_value(self, value: Any, expected: FieldType, path: FieldPath) -> None:
        if value is None:
            return
        kind = expected.kind
        if kind == "model" and isinstance(value, dict):
            self.check_fields(value, expected.name, path)
        elif kind == "list" and expected.item and isinstance(value, list):
            for index, item in enumerate(value):
                self._check_value(item, expected.item, (*path, index))
        elif kind == "map" and expected.item and isinstance(value, dict):
            for key, item in value.items():
                if _KIND_OF_SCALAR.get(type(item)) != expected.item.kind:
                    self._check_value(item, expected.item, (*path, str(key)))
        elif kind == "enum" and isinstance(value, str):
            self._check_enum(value, expected.name, path)
        elif not _is_scalar_of_kind(value, kind):
            self._report_wrong_type(value, kind, path)

    def _check_enum(self, value: str, enum: str, path: FieldPath) -> None:
        if value in ENUM_VALUES[enum]:
            return
        message = f'{_format_path(path)} cannot be "{value}"'
        intended = intended_value(enum, value)
        if intended:
            edits = self._edits(path, intended)
            self._report("invalid-value", message, f"Spell it {intended}.", path, edits, intended in _SECURE_VALUES)
        else:
            self._report("invalid-value", message, f"Use one of {', '.join(ENUM_VALUES[enum])}.", path)

    def _report_wrong_type(self, value: Any, kind: TypeKind, path: FieldPath) -> None:
        expected = _TYPE_IN_WORDS[kind]
        needs_quotes = kind == "str" and not isinstance(value, dict | list)
        remedy = "Put it in quotes." if needs_quotes else f"Make it {expected}."
        self._report("wrong-type", f"{_format_path(path)} must be {expected}, not {_describe(value)}", remedy, path)

    def _report_unknown_field(self, key: Any, value: Any, model: str, parent_path: FieldPath) -> None:
        path = (*parent_path, str(key))
        # YAML allows a number as a key, and an edit cannot name one.
        removal = self._edits(path, None) if isinstance(key, str) else ()
        rule, remedy = _diagnose_unknown_field(model, str(key), in_template=bool(removal))
        is_default = value is False and key in _FALSE_BY_DEFAULT
        if is_default:
            remedy += " As false is the default, it can simply be removed."
        message = f"{key} is not a field of {_format_path(parent_path) or self._workload.kind}"
        self._report(rule, message, remedy, path, removal, harmless=is_default)
        if any(name.lower() == str(key).lower() for name in fields_of(model)):
            self.miscased.append(self.findings[-1])

    def _edits(self, path: FieldPath, value: Any) -> tuple[Edit, ...]:
        """An edit's path starts at the template, so a field outside the template gets no edit."""
        root = self._workload.template_path
        if path[: len(root)] != root:
            return ()
        return (Edit(path[len(root) :], value),)

    def _report(
        self,
        rule: str,
        message: str,
        remedy: str,
        path: FieldPath,
        edits: tuple[Edit, ...] = (),
        harmless: bool = False,
    ) -> None:
        fields = (pointer(path),)
        harmless = harmless and bool(edits)
        finding = Finding("schema", rule, message, remedy, fields, in_pod=False, edits=edits, harmless=harmless)
        self.findings.append(finding)


@functools.lru_cache(maxsize=1024)
def _diagnose_unknown_field(model: str, key: str, *, in_template: bool) -> tuple[str, str]:
    """The rule that the field breaks, and the remedy."""
    import difflib

    spelling = normalize_spelling(key)
    names_by_spelling = {normalize_spelling(name): name for name in fields_of(model)}
    if spelling in names_by_spelling:
        return "unknown-field", f"Spell it {names_by_spelling[spelling]}."

    # Names such as `name` and `image` are in many objects, so deep within the template a match means little.
    may_be_misplaced = model in _PLACES or model == "V1EphemeralContainer" or not in_template
    places = [words for other_model, words in _PLACES.items() if key in fields_of(other_model)]
    if places and may_be_misplaced:
        return "misplaced-field", f"It belongs in {' or '.join(places)}."

    similar = difflib.get_close_matches(spelling, names_by_spelling, n=1, cutoff=0.75)
    if similar:
        return "unknown-field", f"Did you mean {names_by_spelling[similar[0]]}?"
    return "unknown-field", "Remove it, or check its indentation."


def _is_scalar_of_kind(value: Any, kind: TypeKind) -> bool:
    if kind == "any":
        return True
    if isinstance(value, bool):
        return kind == "bool"
    if isinstance(value, str):
        if kind == "quantity":
            return bool(_QUANTITY.fullmatch(value))
        if kind == "datetime":
            return bool(_TIMESTAMP.fullmatch(value))
        return kind in ("str", "int-or-string")
    if isinstance(value, int | float):
        if kind in ("int", "int-or-string"):
            return isinstance(value, int) or value.is_integer()  # kubectl sends 1.0 as 1.
        return kind in ("float", "quantity")
    return False


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, str):
        return f'"{value[:40]}"'
    return str(value).lower()


def _format_path(path: FieldPath) -> str:
    """For a message: spec.containers[0].name. Unlike in `findings.dotted`, only list indexes get brackets."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
