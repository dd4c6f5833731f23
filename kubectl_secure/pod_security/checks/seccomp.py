"""Baseline forbids an unconfined profile: by annotation before v1.19, and by field since.

Restricted demands a profile for every container. Windows pods are exempt from v1.25, and so from baseline's check too,
which this one overrides.
"""

from collections.abc import Iterator

from kubectl_secure.objects.api_schema import intended_value
from kubectl_secure.objects.fields import SECCOMP_ANNOTATION
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView, Scope, name_containers

FIELD = "seccompProfile"
CONTAINER_ANNOTATION = "container.seccomp.security.alpha.kubernetes.io/"
DEFAULT_ANNOTATIONS = (None, "runtime/default", "docker/default")


def baseline(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    return _check_fields(pod) if minor >= 19 else _check_annotations(pod)


def restricted(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    if pod.is_windows and minor >= 25:
        return
    yield from _check_fields(pod)
    unset = [container for container in pod.containers if container.security_context.get(FIELD) is None]
    if not unset or pod.pod_scope.security_context.get(FIELD) is not None:
        return
    removals = _remove_conflicting_annotations(pod, [pod.pod_scope, *unset])
    instead = ", in place of the seccomp annotation" if removals else ""
    yield CheckFailure(
        f'pod or {name_containers(unset)} must set securityContext.{FIELD}.type to "RuntimeDefault" or "Localhost"',
        f"Set the pod's securityContext.{FIELD}.type: RuntimeDefault{instead}.",
        [Edit(pod.pod_scope.context_path(FIELD, "type"), "RuntimeDefault"), *removals],
        harmless=not removals and not pod.is_windows,
    )


def _check_fields(pod: PodView) -> Iterator[CheckFailure]:
    for scope in pod.scopes:
        profile = scope.security_context.get(FIELD)
        if profile is None:
            continue
        profile_type = mapping_or_empty(profile).get("type")
        if profile_type in ("RuntimeDefault", "Localhost"):
            continue
        removals = _remove_conflicting_annotations(pod, [scope])
        if "localhostProfile" in mapping_or_empty(profile):
            removals.append(Edit(scope.context_path(FIELD, "localhostProfile"), None))
        means_default = profile == {} or intended_value(FIELD, profile_type) == "RuntimeDefault"
        type_path = scope.context_path(FIELD, "type")
        yield CheckFailure(
            f'{scope} must not set securityContext.{FIELD}.type to "{profile_type or ""}"',
            "Use RuntimeDefault or Localhost.",
            [Edit(type_path, "RuntimeDefault"), *removals],
            harmless=means_default and not removals,
            paths=[type_path],
        )


def _check_annotations(pod: PodView) -> Iterator[CheckFailure]:
    for scope in pod.scopes:
        key = annotation_key(pod, scope)
        value = pod.annotations.get(key)
        if value not in DEFAULT_ANNOTATIONS and not str(value).startswith("localhost/"):
            yield CheckFailure(
                f'annotation {key} must not be "{value}"',
                "Remove it, or use runtime/default or localhost/PROFILE.",
                [Edit(("metadata", "annotations", key), None)],
            )


def annotation_key(pod: PodView, scope: Scope) -> str:
    if scope is pod.pod_scope:
        return SECCOMP_ANNOTATION
    return f"{CONTAINER_ANNOTATION}{scope.fields.get('name')}"


def _remove_conflicting_annotations(pod: PodView, scopes: list[Scope]) -> list[Edit]:
    """The server refuses RuntimeDefault in the field while an annotation names another profile."""
    edits = []
    for scope in scopes:
        key = annotation_key(pod, scope)
        if pod.annotations.get(key) not in DEFAULT_ANNOTATIONS:
            edits.append(Edit(("metadata", "annotations", key), None))
    return edits
