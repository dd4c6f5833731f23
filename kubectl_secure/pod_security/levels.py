"""Which checks make up a level at a version, and a pod's verdict under them."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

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
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView

LevelName = Literal["privileged", "baseline", "restricted"]
LOOSEST_FIRST: tuple[LevelName, ...] = ("privileged", "baseline", "restricted")
# The minor version that `latest` means. As upstream, a later version is judged as this one.
LATEST = 37


@dataclass(frozen=True)
class Check:
    id: str
    level: LevelName
    # The minor version of Kubernetes that added it.
    since: int
    run: Callable[[PodView, int], Iterator[CheckFailure]]
    # The baseline check that this one replaces.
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
    name: LevelName
    minor: int | None = None  # None is `latest`.

    def __str__(self) -> str:
        version = "latest" if self.minor is None else f"v1.{self.minor}"
        return f"{self.name}:{version}"


def parse_level(text: str) -> Level:
    """From `restricted`, `restricted:latest` or `restricted:v1.34`."""
    name, colon, version = text.partition(":")
    if name not in LOOSEST_FIRST:
        raise ValueError("must be privileged, baseline or restricted, with or without a version: restricted:v1.34")
    if not colon or version == "latest":
        return Level(name)
    match = re.fullmatch(r"v1\.(0|[1-9][0-9]{0,3})", version)
    if not match:
        raise ValueError(f"must give its version as in {name}:v1.34 or {name}:latest")
    return Level(name, int(match[1]))


def check_pod(pod: Object, level: Level) -> list[Finding]:
    """`pod` may be a template: the defaults that it would get as a pod are taken into account."""
    view = PodView(pod)
    minor = _known_minor(level.minor)
    findings = []
    for check in _checks(level.name, minor):
        for failure in check.run(view, minor):
            findings.append(_finding(pod, check.id, failure))
    return findings


def strictest_level(pod: Object, minor: int | None) -> LevelName:
    """The strictest level that the pod meets at this version."""
    view = PodView(pod)
    minor = _known_minor(minor)
    for name in reversed(LOOSEST_FIRST):
        if not any(any(check.run(view, minor)) for check in _checks(name, minor)):
            return name
    return "privileged"


def loosest(names: Iterable[LevelName]) -> LevelName:
    """Of no levels at all, `restricted`."""
    return min(names, key=LOOSEST_FIRST.index, default=LOOSEST_FIRST[-1])


def _known_minor(minor: int | None) -> int:
    return LATEST if minor is None else min(minor, LATEST)


@functools.cache
def _checks(name: LevelName, minor: int) -> tuple[Check, ...]:
    included_levels = LOOSEST_FIRST[: LOOSEST_FIRST.index(name) + 1]
    active = [check for check in CHECKS if check.level in included_levels and check.since <= minor]
    overridden = {check.overrides for check in active}
    return tuple(check for check in active if check.id not in overridden)


# Most workloads fail at the same few paths.
_cached_pointer = functools.lru_cache(maxsize=1024)(pointer)


def _finding(pod: Object, rule: str, failure: CheckFailure) -> Finding:
    paths = failure.paths or [edit.path for edit in failure.edits]
    fields = tuple(map(_cached_pointer, paths))
    edits = tuple(failure.edits) if all(_can_apply(edit, pod) for edit in failure.edits) else ()
    harmless = failure.harmless and bool(edits)
    return Finding("psa", rule, failure.message, failure.remedy, fields, edits=edits, harmless=harmless)


def _can_apply(edit: Edit, pod: Object) -> bool:
    """False if a parent of the edit's field is not a mapping, as with `securityContext: []`."""
    parent: Any = pod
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
