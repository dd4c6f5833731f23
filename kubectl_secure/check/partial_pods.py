"""What can be said of a custom resource that holds only a part of a pod."""

from dataclasses import replace

from kubectl_secure.objects.embedded import is_partial
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.workload import Result
from kubectl_secure.pod_security.levels import Level, check_pod


def verdicts(results: list[Result]) -> list[Result]:
    """The results to report, given that some are about only a part of a pod."""
    return [_discount_omissions(result) for result in results if _is_reported(result)]


def _discount_omissions(result: Result) -> Result:
    """A partial template fails for what it states. What it omits, its operator may set, so that has no verdict."""
    if not is_partial(result.workload):
        return result
    doubtful = [finding for finding in result.findings if finding.severity == "violation" and not is_stated(finding)]
    if not doubtful:
        return result
    rules = ", ".join(dict.fromkeys(finding.rule or finding.engine for finding in doubtful))
    return replace(
        result,
        findings=[finding for finding in result.findings if finding not in doubtful],
        unverified=f"this is only part of a pod, and the rest, which its operator adds, would have to meet {rules}",
    )


def is_stated(finding: Finding) -> bool:
    """A Pod Security finding is harmless to fix when a field is only missing."""
    return finding.engine == "schema" or (finding.engine == "psa" and bool(finding.edits) and not finding.harmless)


def _is_reported(result: Result) -> bool:
    """A fragment can make a pod fail, and cannot show that it passes."""
    if not result.workload.is_fragment:
        return True
    findings = result.findings
    if result.unverified:
        # The server gave no answer, which matters only if the fragment states something that a level forbids.
        findings = findings + check_pod(result.workload.template, Level("restricted"))
    return any(finding.severity == "violation" and is_stated(finding) for finding in findings)
