"""Turn the server's answers about a workload into findings.

The modules that read refusals are imported where they are used, since most runs meet none.
"""

import re

from kubectl_secure.api.client import Object, Reply
from kubectl_secure.check.dry_run import Trial
from kubectl_secure.objects.findings import Edit, Finding
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.refusals.violation import Violation


def add_about_object(
    result: Result,
    trial: Trial,
    answer: Reply | list[Violation] | None,
    of_pod: Reply | list[Violation],
    uid: int | None,
) -> list[Edit]:
    if isinstance(answer, Reply):
        # Pod Security only warns of a workload, and the pod's own dry-run says the same with authority.
        fresh = [text for text in answer.warnings if not text.startswith("would violate PodSecurity")]
        result.findings += [
            as_warning(text) for text in fresh if not isinstance(of_pod, Reply) or text not in of_pod.warnings
        ]
    elif answer:
        from kubectl_secure.repair.workload_search import uncover

        def ask(template: Object) -> list[Violation] | None:
            workload = result.workload.edited(Edit((key,), value) for key, value in template.items())
            return trial.violations(lambda: trial.of_object(workload))

        layers = uncover(result.workload.template, answer, ask, uid)
        result.findings += layers.findings
        return layers.edits
    return []


def rule_of(finding: Finding) -> tuple[str, str]:
    return finding.engine, re.sub("autogen-(cronjob-)?", "", finding.rule)


def as_warning(text: str) -> Finding:
    from kubectl_secure.refusals.parse import parse_refusal
    from kubectl_secure.refusals.prose import fields

    found = parse_refusal(text)
    about = tuple(dict.fromkeys(field for violation in found for field in fields(violation)))
    return Finding(found[0].engine if found else "server", found[0].policy if found else "", text, "", about, "warning")


def schema_faults(workload: Workload) -> list[Finding]:
    """The offline schema often knows the line and the right spelling, which the server does not give."""
    from kubectl_secure.check.schema import check_schema

    return [finding for finding in check_schema(workload) if finding.severity == "violation"]
