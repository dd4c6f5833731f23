"""An AppArmor profile, by field or by annotation, is the default or a local one. Both count at every version."""

from collections.abc import Iterator

from kubectl_secure.objects.api_schema import intended_value
from kubectl_secure.objects.fields import APPARMOR_ANNOTATION
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView

FIELD = "appArmorProfile"


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    yield from _check_fields(pod)
    yield from _check_annotations(pod)


def _check_fields(pod: PodView) -> Iterator[CheckFailure]:
    for scope in pod.scopes:
        profile = scope.security_context.get(FIELD)
        if profile is None:
            continue
        profile_type = mapping_or_empty(profile).get("type")
        if profile_type in ("RuntimeDefault", "Localhost"):
            continue
        type_path = scope.context_path(FIELD, "type")
        is_misspelt_default = intended_value(FIELD, profile_type) == "RuntimeDefault"
        edit = Edit(type_path, "RuntimeDefault") if is_misspelt_default else Edit(scope.context_path(FIELD), None)
        yield CheckFailure(
            f'{scope} must not set securityContext.{FIELD}.type to "{profile_type or ""}"',
            "Use RuntimeDefault or Localhost.",
            [edit],
            harmless=is_misspelt_default,
            paths=[type_path],
        )


def _check_annotations(pod: PodView) -> Iterator[CheckFailure]:
    for key, value in pod.annotations.items():
        if not str(key).startswith(APPARMOR_ANNOTATION):
            continue
        if value in (None, "", "runtime/default") or str(value).startswith("localhost/"):
            continue
        yield CheckFailure(
            f'annotation {key} must not be "{value}"',
            "Remove it, or use runtime/default or localhost/PROFILE.",
            [Edit(("metadata", "annotations", key), None)],
        )
