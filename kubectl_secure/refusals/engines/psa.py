"""Pod Security Admission: `violates PodSecurity "LEVEL:VERSION": REASON (DETAIL), REASON (DETAIL)`."""

import re

from kubectl_secure.objects.fields import HOST_NAMESPACES
from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.requirement import Requirement, only
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.refusals.vocabulary import CONTAINER, CONTAINER_CONTEXT, POD_CONTEXT

_HEAD = re.compile(r'violates? PodSecurity "(?P<level>[^" ]{1,40})":? ?')
# What `kubectl label` prints: this line, and then one for each set of pods that fail alike.
_LABEL_WARNINGS = re.compile(
    r'existing pods in namespace "[^"\n]{1,63}" violate the new PodSecurity enforce level "(?P<level>[^" ]{1,40})"'
    r"(?P<pods>(?:\n[ \t]{0,20}Warning: [a-z0-9.-]{1,253}(?: \(and \d+ other pods?\))?: [^\n]*)*)"
)
_DROP, _ADD = f"{CONTAINER_CONTEXT}/capabilities/drop", f"{CONTAINER_CONTEXT}/capabilities/add"
# The fields that each reason is about. Where it has several, its detail names those that are at fault.
_PATHS = {
    "allowPrivilegeEscalation != false": (f"{CONTAINER_CONTEXT}/allowPrivilegeEscalation",),
    "unrestricted capabilities": (_DROP, _ADD),
    "non-default capabilities": (_ADD,),
    "runAsNonRoot != true": (f"{CONTAINER_CONTEXT}/runAsNonRoot",),
    "runAsUser=0": (f"{CONTAINER_CONTEXT}/runAsUser",),
    "seccompProfile": (f"{CONTAINER_CONTEXT}/seccompProfile/type",),
    "privileged": (f"{CONTAINER_CONTEXT}/privileged",),
    "host namespaces": tuple(f"/spec/{name}" for name in HOST_NAMESPACES),
    "hostPath volumes": ("/spec/volumes/*/hostPath",),
    "hostPort": (f"{CONTAINER}/ports/*/hostPort",),
    "hostProcess": (f"{CONTAINER_CONTEXT}/windowsOptions/hostProcess",),
    "restricted volume types": ("/spec/volumes",),
    "procMount": (f"{CONTAINER_CONTEXT}/procMount",),
    "seLinuxOptions": (f"{CONTAINER_CONTEXT}/seLinuxOptions",),
    "forbidden sysctls": (f"{POD_CONTEXT}/sysctls",),
    "forbidden AppArmor profile": (f"{CONTAINER_CONTEXT}/appArmorProfile/type",),
    "probe or lifecycle host": (f"{CONTAINER}/livenessProbe/httpGet/host",),
}


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    checks = re.split(r"(?<=\)), ", text[head.end() :])
    return [_violation(head["level"], check) for check in checks]


def take_label_warnings(text: str) -> tuple[list[Violation], str]:
    """A violation for each check that a namespace's existing pods would fail, and the text without those warnings."""
    violations = []
    for warnings in _LABEL_WARNINGS.finditer(text):
        pods_by_reason: dict[str, list[str]] = {}
        for line in warnings["pods"].strip().splitlines():
            pods, _, reasons = line.strip().removeprefix("Warning: ").partition(": ")
            for reason in reasons.split(", "):
                pods_by_reason.setdefault(reason, []).append(pods)
        for reason, listed in pods_by_reason.items():
            violations.append(_violation(warnings["level"], f"{reason}, in {', '.join(listed)}"))
    return violations, _LABEL_WARNINGS.sub("", text)


def _violation(level: str, check: str) -> Violation:
    paths = next((paths for reason, paths in _PATHS.items() if check.startswith(reason)), ())
    in_detail = [path for path in paths if re.search(rf"[.( ]{path.rpartition('/')[2]}\b", check)]
    requirements = only(*(Requirement(path) for path in in_detail or paths))
    return Violation("psa", level, check, requirements, complete=True, is_formal=bool(paths))
