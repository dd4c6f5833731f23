"""Which checks make up a level at a version, and a pod's verdict under them."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.findings import Edit, Finding, pointer
from kubectl_secure.pod_security.checks import (
    app_armor,
    capabilities,
    host_namespaces,
    host_ports,
    host_probes,
    host_process,
    privilege_escalation,
    privileged,
    proc_mount,
    run_as_non_root,
    run_as_user,
    se_linux,
    seccomp,
    sysctls,
    volumes,
)
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject

NAMES = ("privileged", "baseline", "restricted")
# What `latest` means. As upstream, a later version is judged as this one.
LATEST = 37


class Check(NamedTuple):
    id: str
    level: str
    since: int
    run: Callable[[Subject, int], Breaches]
    overrides: str = ""


CHECKS = (
    Check("appArmorProfile", "baseline", 0, app_armor.check),
    Check("capabilities_baseline", "baseline", 0, capabilities.baseline),
    Check("hostNamespaces", "baseline", 0, host_namespaces.check),
    Check("hostPathVolumes", "baseline", 0, volumes.baseline),
    Check("hostPorts", "baseline", 0, host_ports.check),
    Check("hostProbesAndHostLifecycle", "baseline", 34, host_probes.check),
    Check("privileged", "baseline", 0, privileged.check),
    Check("procMount", "baseline", 0, proc_mount.baseline),
    Check("seLinuxOptions", "baseline", 0, se_linux.check),
    Check("seccompProfile_baseline", "baseline", 0, seccomp.baseline),
    Check("sysctls", "baseline", 0, sysctls.check),
    Check("windowsHostProcess", "baseline", 0, host_process.check),
    Check("allowPrivilegeEscalation", "restricted", 8, privilege_escalation.check),
    Check("capabilities_restricted", "restricted", 22, capabilities.restricted, overrides="capabilities_baseline"),
    Check("procMount_restricted", "restricted", 35, proc_mount.restricted, overrides="procMount"),
    Check("restrictedVolumes", "restricted", 0, volumes.restricted, overrides="hostPathVolumes"),
    Check("runAsNonRoot", "restricted", 0, run_as_non_root.check),
    Check("runAsUser", "restricted", 23, run_as_user.check),
    Check("seccompProfile_restricted", "restricted", 19, seccomp.restricted, overrides="seccompProfile_baseline"),
)


@dataclass(frozen=True)
class Level:
    name: str
    minor: int | None = None  # None is `latest`.

    def __str__(self) -> str:
        return f"{self.name}:{'latest' if self.minor is None else f'v1.{self.minor}'}"


def parse_level(text: str) -> Level:
    name, colon, version = text.partition(":")
    if name not in NAMES:
        raise ValueError("must be privileged, baseline or restricted, with or without a version: restricted:v1.34")
    if not colon or version == "latest":
        return Level(name)
    if not (match := re.fullmatch(r"v1\.(0|[1-9][0-9]{0,3})", version)):
        raise ValueError(f"must give its version as in {name}:v1.34 or {name}:latest")
    return Level(name, int(match[1]))


def check_pod(pod: Object, level: Level) -> list[Finding]:
    """`pod` may be a template: the defaults that it would get as a pod are taken into account."""
    subject, minor = Subject(pod), _resolve(level.minor)
    return [
        _finding(pod, check.id, breach) for check in _checks(level.name, minor) for breach in check.run(subject, minor)
    ]


def strictest_level(pod: Object, minor: int | None) -> str:
    subject, minor = Subject(pod), _resolve(minor)
    return next(
        name
        for name in reversed(NAMES)
        if not any(breach for check in _checks(name, minor) for breach in check.run(subject, minor))
    )


def _resolve(minor: int | None) -> int:
    return LATEST if minor is None else min(minor, LATEST)


@functools.cache
def _checks(name: str, minor: int) -> tuple[Check, ...]:
    active = [check for check in CHECKS if check.since <= minor and NAMES.index(check.level) <= NAMES.index(name)]
    overridden = {check.overrides for check in active}
    return tuple(check for check in active if check.id not in overridden)


def _finding(pod: Object, rule: str, breach: Breach) -> Finding:
    fields = tuple(map(_pointer, breach.paths or [edit.path for edit in breach.edits]))
    edits = tuple(breach.edits) if all(_fits(pod, edit) for edit in breach.edits) else ()
    harmless = breach.harmless and bool(edits)
    return Finding("psa", rule, breach.message, breach.remedy, fields, edits=edits, harmless=harmless)


# Workloads fail at the same few paths.
_pointer = functools.lru_cache(maxsize=1024)(pointer)


def _fits(parent: Any, edit: Edit) -> bool:
    """False where something other than a mapping stands in the edit's way, such as `securityContext: []`."""
    for part in edit.path[:-1]:
        if isinstance(parent, dict):
            parent = parent.get(part)
        elif isinstance(parent, list) and isinstance(part, int):
            parent = parent[part]
        else:
            return False
        if parent is None:
            return True
    return isinstance(parent, dict)
