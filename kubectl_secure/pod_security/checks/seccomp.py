"""Baseline forbids an unconfined profile: by annotation before v1.19, and by field since.

Restricted demands a profile for every container. Windows pods are exempt from v1.25, and so from baseline's check too,
which this one overrides.
"""

from kubectl_secure.objects.api_values import respell
from kubectl_secure.objects.fields import SECCOMP_ANNOTATION
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.subject import Breach, Breaches, Scope, Subject, names

FIELD = "seccompProfile"
CONTAINER_ANNOTATION = "container.seccomp.security.alpha.kubernetes.io/"
DEFAULT_ANNOTATIONS = (None, "runtime/default", "docker/default")


def baseline(pod: Subject, minor: int) -> Breaches:
    return _fields(pod) if minor >= 19 else _annotations(pod)


def restricted(pod: Subject, minor: int) -> Breaches:
    if pod.windows and minor >= 25:
        return
    yield from _fields(pod)
    unset = [container for container in pod.containers if container.context.get(FIELD) is None]
    if unset and pod.top.context.get(FIELD) is None:
        contrary = [edit for scope in (pod.top, *unset) for edit in _contrary_annotation(pod, scope)]
        yield Breach(
            f'pod or {names(unset)} must set securityContext.{FIELD}.type to "RuntimeDefault" or "Localhost"',
            f"Set the pod's securityContext.{FIELD}.type: RuntimeDefault"
            + (", in place of the seccomp annotation." if contrary else "."),
            [Edit(pod.top.at(FIELD, "type"), "RuntimeDefault"), *contrary],
            harmless=not (contrary or pod.windows),
        )


def _fields(pod: Subject) -> Breaches:
    for scope in pod.scopes:
        profile = scope.context.get(FIELD)
        if profile is None or (kind := mapping_or_empty(profile).get("type")) in ("RuntimeDefault", "Localhost"):
            continue
        edits = [Edit(scope.at(FIELD, "type"), "RuntimeDefault"), *_contrary_annotation(pod, scope)]
        if "localhostProfile" in mapping_or_empty(profile):
            edits.append(Edit(scope.at(FIELD, "localhostProfile"), None))
        yield Breach(
            f'{scope} must not set securityContext.{FIELD}.type to "{kind or ""}"',
            "Use RuntimeDefault or Localhost.",
            edits,
            harmless=len(edits) == 1 and (profile == {} or respell(FIELD, kind) == "RuntimeDefault"),
            paths=[scope.at(FIELD, "type")],
        )


def _annotations(pod: Subject) -> Breaches:
    for scope in pod.scopes:
        key = annotation_key(pod, scope)
        value = pod.annotations.get(key)
        if value not in DEFAULT_ANNOTATIONS and not str(value).startswith("localhost/"):
            yield Breach(
                f'annotation {key} must not be "{value}"',
                "Remove it, or use runtime/default or localhost/PROFILE.",
                [Edit(("metadata", "annotations", key), None)],
            )


def annotation_key(pod: Subject, scope: Scope) -> str:
    return SECCOMP_ANNOTATION if scope is pod.top else f"{CONTAINER_ANNOTATION}{scope.body.get('name')}"


def _contrary_annotation(pod: Subject, scope: Scope) -> list[Edit]:
    """Such an annotation is a choice, and the server refuses a field that disagrees with it."""
    key = annotation_key(pod, scope)
    return [] if pod.annotations.get(key) in DEFAULT_ANNOTATIONS else [Edit(("metadata", "annotations", key), None)]
