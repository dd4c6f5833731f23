"""Fields that the API does not have, or not there, or not with that value."""

import datetime
import re
from typing import Any

from kubectl_secure.check.schema_security import invalid_settings
from kubectl_secure.check.schema_unknown import diagnose
from kubectl_secure.objects.api_fields import Shape, fields_of
from kubectl_secure.objects.api_values import ALLOWED, CONFINING, respell
from kubectl_secure.objects.embedded import is_partial
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit, Finding, Path, pointer
from kubectl_secure.objects.workload import KINDS, Workload
from kubectl_secure.pod_security.subject import Subject

# The release that stopped serving each.
REMOVED = {
    "extensions/v1beta1": "1.16",
    "apps/v1beta1": "1.16",
    "apps/v1beta2": "1.16",
    "batch/v2alpha1": "1.21",
    "batch/v1beta1": "1.25",
}
# False is what these are when unset, so a misplaced `false` can go.
FALSE_BY_DEFAULT = ("hostNetwork", "hostPID", "hostIPC", "privileged")
_QUANTITY = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?\s*")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_PLAIN: dict[type, str] = {str: "str", int: "int", bool: "bool"}
_EXPECTED = {
    "str": "a string",
    "choice": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a whole number or a string",
    "datetime": "a time such as 2025-01-31T12:00:00Z",
    "quantity": "a quantity such as 500m or 64Mi",
    "list": "a list",
    "map": "a mapping",
    "model": "a mapping",
}


def check_schema(workload: Workload) -> list[Finding]:
    walk = _Walk(workload)
    if not workload.embedded:
        walk.api_version()
        walk.model(workload.manifest, f"V1{workload.kind}", ())
        walk.containers()
    elif not workload.is_fragment:
        walk.security_contexts(workload.embedded.path)
        walk.findings += [finding for finding in miscased_fields(workload) if finding not in walk.findings]
    # What a part of a pod lacks, such as the container that an annotation names, its operator may add.
    if not is_partial(workload):
        walk.security_settings()
    return walk.findings


def miscased_fields(workload: Workload) -> list[Finding]:
    """A custom resource may add fields to its pod, but one that differs from a real field only by case is a slip."""
    if not workload.embedded or workload.is_fragment:
        return []
    walk = _Walk(workload)
    walk.model(workload.template["spec"], "V1PodSpec", workload.embedded.path)
    return walk.miscased


class _Walk:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.findings: list[Finding] = []
        # The findings about a field whose name is wrong only in its case.
        self.miscased: list[Finding] = []

    def security_contexts(self, spec_path: Path) -> None:
        """A custom resource has its own schema, so only these parts of its pod are held to the built-in one."""
        pod = Subject(self.workload.template)
        for scope in pod.scopes:
            shape = Shape("model", "V1PodSecurityContext" if scope is pod.top else "V1SecurityContext")
            self.value(scope.body.get("securityContext"), shape, (*spec_path, *scope.at()[1:]))

    def security_settings(self) -> None:
        for path, problem, remedy in invalid_settings(self.workload.template):
            message = f"{_dotted(path)} {problem}"
            self.findings.append(Finding("schema", "invalid-value", message, remedy, (pointer(path),)))

    def api_version(self) -> None:
        kind, given = self.workload.kind, self.workload.manifest.get("apiVersion")
        if given == (served := KINDS[kind][0]):
            return
        message = f"{kind} is not served as {given}" if given else "apiVersion is missing"
        if str(given) in REMOVED:
            message += f" since Kubernetes {REMOVED[str(given)]}"
        self.report("api-version", message, f"Use apiVersion: {served}.", ("apiVersion",))

    def containers(self) -> None:
        path = (*self.workload.template_path, "spec", "containers")
        if dig(self.workload.manifest, *path) in (None, []):
            self.report("missing-field", "the pod has no containers", f"List them in {_dotted(path)}.", path)

    def model(self, value: Object, model: str, path: Path) -> None:
        fields = fields_of(model)
        for key, item in value.items():
            if (shape := fields.get(key)) is None:
                self.unknown(item, model, path, key)
            # Most fields are plain scalars, and this spares them a call and a path.
            elif _PLAIN.get(type(item)) != shape.kind:
                self.value(item, shape, (*path, key))

    def value(self, value: Any, shape: Shape, path: Path) -> None:
        kind, name, inner = shape
        if value is None:
            return
        if kind == "model" and isinstance(value, dict):
            self.model(value, name, path)
        elif inner and kind == "list" and isinstance(value, list):
            for index, item in enumerate(value):
                self.value(item, inner, (*path, index))
        elif inner and kind == "map" and isinstance(value, dict):
            for key, item in value.items():
                if _PLAIN.get(type(item)) != inner.kind:
                    self.value(item, inner, (*path, str(key)))
        elif kind == "choice" and isinstance(value, str):
            self.choice(value, name, path)
        elif not _is_scalar(value, kind):
            quotable = kind == "str" and not isinstance(value, dict | list)
            remedy = "Put it in quotes." if quotable else f"Make it {_EXPECTED[kind]}."
            self.report(
                "wrong-type", f"{_dotted(path)} must be {_EXPECTED[kind]}, not {_describe(value)}", remedy, path
            )

    def choice(self, value: str, row: str, path: Path) -> None:
        if value in ALLOWED[row]:
            return
        meant = respell(row, value)
        remedy = f"Spell it {meant}." if meant else f"Use one of {', '.join(ALLOWED[row])}."
        edits = self.edits(path, meant) if meant else ()
        self.report("invalid-value", f'{_dotted(path)} cannot be "{value}"', remedy, path, edits, meant in CONFINING)

    def unknown(self, value: Any, model: str, parent: Path, key: Any) -> None:
        path = (*parent, str(key))
        # YAML allows a number as a key, and an edit cannot name one.
        edits = self.edits(path, None) if isinstance(key, str) else ()
        rule, remedy = diagnose(model, str(key), bool(edits))
        idle = value is False and key in FALSE_BY_DEFAULT
        if idle:
            remedy += " As false is the default, it can simply be removed."
        message = f"{key} is not a field of {_dotted(parent) or self.workload.kind}"
        self.report(rule, message, remedy, path, edits, idle)
        if str(key).lower() in map(str.lower, fields_of(model)):
            self.miscased.append(self.findings[-1])

    def edits(self, path: Path, value: Any) -> tuple[Edit, ...]:
        """An edit starts from the template, so none can reach a field outside it."""
        root = self.workload.template_path
        return (Edit(path[len(root) :], value),) if path[: len(root)] == root else ()

    def report(
        self, rule: str, message: str, remedy: str, path: Path, edits: tuple[Edit, ...] = (), harmless: bool = False
    ) -> None:
        harmless = harmless and bool(edits)
        self.findings.append(
            Finding("schema", rule, message, remedy, (pointer(path),), in_pod=False, edits=edits, harmless=harmless)
        )


def _is_scalar(value: Any, kind: str) -> bool:
    if kind == "any" or isinstance(value, bool):
        return kind in ("any", "bool")
    if isinstance(value, str):
        if kind in ("quantity", "datetime"):
            return bool((_QUANTITY if kind == "quantity" else _TIMESTAMP).fullmatch(value))
        return kind in ("str", "object")
    if isinstance(value, int | float):
        # kubectl sends 1.0 as 1.
        whole = isinstance(value, int) or value.is_integer()
        return kind in ("float", "quantity") or (whole and kind in ("int", "object"))
    # PyYAML makes a date of what kubectl leaves a string.
    return isinstance(value, datetime.date) and kind in ("str", "datetime")


def _describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return f'"{value[:40]}"' if isinstance(value, str) else str(value).lower()


def _dotted(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
