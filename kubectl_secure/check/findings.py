"""What a run found: which findings count, what was not checked, and the exit code that follows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from kubectl_secure.errors import InputError, Refused, Unavailable
from kubectl_secure.manifests.objects import ManifestObject
from kubectl_secure.objects.findings import Edit, Finding
from kubectl_secure.objects.workload import Result
from kubectl_secure.pod_security.levels import Level, LevelName, check_pod


@dataclass(frozen=True)
class EditSearch:
    """The verdict on a workload as it is written, and the edits that would change it."""

    result: Result
    # Those that admission asks for, and that undo nothing that the workload states.
    edits: list[Edit]
    # Sends the refused requests again, and says why if they are no longer refused. None offline.
    recheck_refusals: Callable[[], str] | None = None


@dataclass(frozen=True)
class NotChecked:
    """The parts of the input on which there is no verdict. Every output format counts them."""

    # Those with no pod template.
    objects: Sequence[ManifestObject] = ()
    # The hidden and linked folders that -R did not enter.
    folders: Sequence[str] = ()

    def sentences(self) -> list[str]:
        sentences = []
        if self.objects:
            kinds = Counter(found.manifest["kind"] for found in self.objects)
            listed = ", ".join(f"{number} {kind}" for kind, number in kinds.most_common())
            sentences.append(f"{count(len(self.objects), 'object')} not checked, with no pod template: {listed}")
        if any(found.manifest["apiVersion"].startswith("kustomize.config.k8s.io/") for found in self.objects):
            sentences.append("A kustomization is not built when read as a file; -k DIR builds one")
        if self.folders:
            folders = count(len(self.folders), "hidden or linked folder")
            sentences.append(f"{folders} not checked; -f reads one: {', '.join(self.folders)}")
        return sentences


@dataclass(frozen=True)
class NamespaceSummary:
    """How far a live namespace is from a Pod Security level."""

    namespace: str
    # The value of its enforce label, or `none`, or `unknown` if the caller may not read the namespace.
    enforces: str
    # The strictest level that all its workloads meet.
    could_enforce: LevelName | Literal["unknown"]
    workloads: int
    failing: int


@dataclass(frozen=True)
class CheckReport:
    """Everything that an output format prints."""

    results: list[Result]
    # Files and documents that could not be read.
    input_errors: list[str] = field(default_factory=list)
    # The plurals of the kinds that the caller may not list, in a live check.
    unlisted_kinds: Sequence[str] = ()
    namespaces: Sequence[NamespaceSummary] = ()
    # Warnings on NetworkPolicies. They are not counted as workloads, and do not change the exit code.
    network_policies: Sequence[Result] = ()
    not_checked: NotChecked = NotChecked()

    @property
    def errors(self) -> list[str]:
        errors = list(self.input_errors)
        if self.unlisted_kinds:
            errors.append(f"you may not list {', '.join(self.unlisted_kinds)}, so those are not verified")
        if not errors and not self.results:
            errors.append("no workloads found, so nothing was checked")
        return errors

    @property
    def exit_code(self) -> int:
        statuses = {result.status for result in self.results}
        if self.input_errors:
            return InputError.exit_code
        if "fail" in statuses:
            return Refused.exit_code
        if "unverified" in statuses or self.unlisted_kinds:
            return Unavailable.exit_code
        if not self.results:
            return InputError.exit_code
        return 0


def count(number: int, noun: str) -> str:
    """`1 object`, `2 objects`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def objects_without_result(objects: Iterable[ManifestObject], results: Iterable[Result]) -> list[ManifestObject]:
    judged = {result.workload.origin for result in results}
    return [found for found in objects if found not in judged]


def rule_names(findings: Iterable[Finding]) -> str:
    """For a message: each rule once, with commas between them."""
    return ", ".join(dict.fromkeys(finding.rule or finding.engine for finding in findings))


def reportable(results: Iterable[Result]) -> list[Result]:
    """The results to report. A custom resource that holds only part of a pod fails only for what it states."""
    kept = []
    for result in results:
        if result.workload.is_fragment and not _fragment_fails(result):
            continue  # A fragment can make a pod fail, and cannot show that it passes.
        if result.workload.is_partial:
            result = _without_findings_on_unset_fields(result)
        kept.append(result)
    return kept


def is_about_stated_value(finding: Finding) -> bool:
    """False if the finding is, or may be, about a field that is only unset."""
    if finding.engine == "psa":
        # Pod Security's edits are harmless exactly when they fill in an unset field.
        return bool(finding.edits) and not finding.harmless
    return finding.engine == "schema"


def _fragment_fails(result: Result) -> bool:
    violations = result.violations
    if result.unverified:
        # The server gave no answer, which matters only if the fragment states something that a level forbids.
        violations += check_pod(result.workload.template, Level("restricted"))
    return any(is_about_stated_value(finding) for finding in violations)


def _without_findings_on_unset_fields(result: Result) -> Result:
    """The operator may set what a partial template leaves unset, so on that there is no verdict."""
    on_unset = [finding for finding in result.violations if not is_about_stated_value(finding)]
    if not on_unset:
        return result
    reason = "this is only part of a pod, and the rest, which its operator adds, would have to meet"
    findings = [finding for finding in result.findings if finding not in on_unset]
    return replace(result, findings=findings, unverified=f"{reason} {rule_names(on_unset)}")
