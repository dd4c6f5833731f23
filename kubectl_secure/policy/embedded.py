"""Pod templates inside custom resources, such as an Argo Rollout. They are found by shape, whatever the kind."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_secure.policy.finding import Finding, Path
from kubectl_secure.policy.pod_security.subject import entries
from kubectl_secure.policy.pods import CONTAINER_LISTS, Object, dig
from kubectl_secure.policy.schema_models import fields_of
from kubectl_secure.policy.workload import Embedded, Form, Result, Workload

# API groups whose objects mention containers and run none in this cluster: policies, schemas, patches, cloud services.
_GROUPS_WITHOUT_PODS = (
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "cnrm.cloud.google.com",
    "gatekeeper.sh",
    "kubewarden.io",
    "kustomize.config.k8s.io",
    "kyverno.io",
)
_SECURITY_FIELDS = frozenset(("securityContext", "hostNetwork", "hostPID", "hostIPC", "volumes", "initContainers"))
_POD_KEYS = ("podspec", "podtemplate", "podtemplatespec")


def find_embedded(manifest: Object) -> Iterator[Embedded]:
    """For an object that is not of a built-in workload kind."""
    group = "." + str(manifest.get("apiVersion")).rpartition("/")[0]
    if any(group.endswith(f".{name}") for name in _GROUPS_WITHOUT_PODS):
        return
    for key, value in manifest.items():
        if key not in ("metadata", "status"):
            yield from _search(value, (key,))


def _search(value: Any, path: Path) -> Iterator[Embedded]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, (*path, index))
    elif isinstance(value, dict):
        form = _form(value, path)
        if form:
            yield Embedded(path, form)
        for key, item in value.items():
            already_judged = form in (Form.POD_SPEC, Form.POD_SETTINGS) and key in CONTAINER_LISTS
            if not already_judged:
                yield from _search(item, (*path, key))


def _form(value: Object, path: Path) -> Form | None:
    containers = [container for _, container in entries(value.get("containers"))]
    named_as_pod = _is_named_as_pod_spec(path)
    # Other things are called containers too, such as an Azure storage account's.
    if any(named_as_pod or "image" in container or "securityContext" in container for container in containers):
        return Form.POD_SPEC
    if named_as_pod and not _SECURITY_FIELDS.isdisjoint(value):
        return Form.POD_SETTINGS
    if isinstance(value.get("image"), str) and isinstance(value.get("securityContext"), dict):
        return Form.CONTAINER
    return None


def _is_named_as_pod_spec(path: Path) -> bool:
    keys = [str(key).lower() for key in path]
    if len(keys) > 1 and keys[-1] == "spec":
        return keys[-2].endswith(("template", *_POD_KEYS))
    return keys[-1].endswith(_POD_KEYS)


def is_partial(workload: Workload) -> bool:
    """Whether it is only a part of a pod, which an operator merges with values that we cannot see."""
    if not workload.embedded:
        return False
    if workload.embedded.form is not Form.POD_SPEC:
        return True
    return not all(has_image(container) for _, container in entries(workload.template["spec"]["containers"]))


def has_image(container: Object) -> bool:
    # OpenShift's image triggers leave a space.
    return bool(str(container.get("image") or "").strip())


def is_standard_template(workload: Workload) -> bool:
    """Whether it is a whole PodTemplateSpec, so that the custom resource takes every field of a pod."""
    if not workload.embedded or not workload.embedded.has_metadata or is_partial(workload):
        return False
    spec = workload.template["spec"]
    named = all(dig(container, "name") for container in spec["containers"])
    return named and spec == without_custom_fields(spec)


def without_custom_fields(spec: Object) -> Object:
    """A custom resource may add fields to a pod's spec or a container, as Knative adds containerConcurrency."""
    known = _known(spec, "V1PodSpec")
    for kind in CONTAINER_LISTS:
        if isinstance(known.get(kind), list):
            known[kind] = [_known(container, "V1Container") for _, container in entries(known[kind])]
    return known


def as_container_context(context: Object) -> Object:
    """Beside an image there may be a pod's securityContext, as in a Prometheus."""
    return _known(context, "V1SecurityContext")


def _known(value: Object, model: str) -> Object:
    return {key: item for key, item in value.items() if key in fields_of(model)}


def verdicts(results: list[Result]) -> list[Result]:
    """The results to report, given that some are about only a part of a pod."""
    return list(filter(_is_verdict, map(_discount_omissions, results)))


def _discount_omissions(result: Result) -> Result:
    """A partial template fails for what it states. What it omits, its operator may set, so that has no verdict."""
    if not is_partial(result.workload):
        return result
    doubtful = [finding for finding in result.findings if finding.severity == "violation" and not _is_stated(finding)]
    if not doubtful:
        return result
    rules = ", ".join(dict.fromkeys(finding.rule or finding.engine for finding in doubtful))
    return replace(
        result,
        findings=[finding for finding in result.findings if finding not in doubtful],
        unverified=f"this is only part of a pod, and the rest, which its operator adds, would have to meet {rules}",
    )


def _is_stated(finding: Finding) -> bool:
    """A Pod Security finding is harmless to fix when a field is only missing."""
    return finding.engine == "schema" or (finding.engine == "psa" and bool(finding.edits) and not finding.harmless)


def _is_verdict(result: Result) -> bool:
    """A lone container, or settings with no container, can make a pod fail. They cannot show that it passes."""
    embedded = result.workload.embedded
    return embedded is None or embedded.form is Form.POD_SPEC or result.status == "fail"
