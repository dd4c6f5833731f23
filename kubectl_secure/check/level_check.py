"""What a Pod Security level would refuse in a cluster that does not enforce it yet.

Pod Security judges a pod after mutating admission, so the template alone can mislead.
"""

import contextlib
import functools
import re
from dataclasses import replace

from kubectl_secure.api.client import Client
from kubectl_secure.errors import Unavailable
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.kinds import NAMESPACE
from kubectl_secure.objects.workload import Result
from kubectl_secure.pod_security.levels import Level, LevelName, check_pod, loosest, parse_level, strictest_level

ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"
_FIRST_MINOR_WITH_EMULATION = 35


class ServerVersion:
    """The version of Pod Security that `latest` means on a server: its own. The server is asked on first use."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @functools.cached_property
    def minor(self) -> int:
        version = self._client.find("/version") or {}
        # Managed clusters give a minor such as "34+".
        match = re.match(r"\d+", str(version.get("minor", "")))
        if not match:
            raise Unavailable("the server does not give its version, on which Pod Security's rules depend")
        minor = int(match[0])
        # From 1.35, Pod Security follows the server's --emulated-version.
        emulated = str(version.get("emulationMinor", ""))
        if minor >= _FIRST_MINOR_WITH_EMULATION and emulated.isdecimal():
            return int(emulated)
        return minor

    def resolve_flag(self, level: Level | None) -> Level | None:
        """For --level. A version that the user gives stays, since they may be planning an upgrade."""
        if level and level.minor is None:
            return Level(level.name, self.minor)
        return level

    def resolve_label(self, level: Level) -> Level:
        """For a namespace's label. The server treats a version later than its own as its own."""
        if level.minor is None:
            return Level(level.name, self.minor)
        return Level(level.name, min(level.minor, self.minor))


def levels_set_by_input(objects: list[Object]) -> dict[str, Level]:
    """By namespace, the levels that the input's own Namespace objects would enforce."""
    levels = {}
    for manifest in objects:
        level_name = dig(manifest, "metadata", "labels", ENFORCE_LABEL)
        if manifest.get("kind") == NAMESPACE.name and level_name:
            version = dig(manifest, "metadata", "labels", f"{ENFORCE_LABEL}-version") or "latest"
            with contextlib.suppress(ValueError):  # The server refuses such a Namespace.
                levels[str(dig(manifest, "metadata", "name"))] = parse_level(f"{level_name}:{version}")
    return levels


def add_level_findings(result: Result, level: Level, admitted_pod: Object | None) -> LevelName:
    """Add what the level would refuse, and return the strictest level that the workload's pods meet today.

    `admitted_pod` is one of its pods after mutating admission, if there is one.
    """
    template = result.workload.template
    in_template = check_pod(template, level)
    if admitted_pod is None:
        findings = in_template
        pods = [template]
    else:
        findings = _reconcile(in_template, check_pod(admitted_pod, level))
        pods = [admitted_pod]
        # A value that the template states counts, whatever a pod of an earlier revision has.
        if any(not finding.harmless for finding in in_template):
            pods.append(template)
    result.findings += [finding for finding in findings if finding not in result.findings]
    return loosest(strictest_level(pod, level.minor) for pod in pods)


def _reconcile(in_template: list[Finding], in_pod: list[Finding]) -> list[Finding]:
    """The template's findings, less those that mutation repairs, and with those that mutation causes."""
    rules_in_template = {finding.rule for finding in in_template}
    rules_in_pod = {finding.rule for finding in in_pod}
    findings = []
    for finding in in_template:
        # Only an unset field, whose edit is harmless, is taken to have been filled in by mutation.
        if finding.harmless and finding.rule not in rules_in_pod:
            message = f"it passes only because PodSecurityPolicy or a webhook mutates its pods: {finding.message}"
            finding = replace(finding, engine="mutation", message=message, severity="warning")
        findings.append(finding)
    for finding in in_pod:
        if finding.rule not in rules_in_template:
            findings.append(replace(finding, message=f"after admission's changes to the pod, {finding.message}"))
    return findings
