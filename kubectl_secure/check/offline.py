"""Judge a workload with no cluster: by the API's schema and a Pod Security level."""

from dataclasses import dataclass

from kubectl_secure.check.findings import EditSearch
from kubectl_secure.check.schema.validation import check_schema
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level, check_pod


def judge(workload: Workload, level: Level) -> Result:
    findings = check_schema(workload) + check_pod(workload.template, level)
    return Result(workload, findings, namespace=workload.namespace)


@dataclass(frozen=True)
class OfflineChecker:
    level: Level

    def check(self, workload: Workload) -> Result:
        return judge(workload, self.level)

    def search(self, workload: Workload, uid: int | None) -> EditSearch:
        result = self.check(workload)
        edits = offline_edits(workload, self.level) if result.status == "fail" else []
        return EditSearch(result, edits)


def offline_edits(workload: Workload, level: Level) -> list[Edit]:
    """One edit can reveal the need for another, so the workload is judged again until nothing new is asked for."""
    made: list[Edit] = []
    while True:
        new: list[Edit] = []
        for finding in judge(workload, level).findings:
            if finding.harmless:
                new += [edit for edit in finding.edits if edit not in made]
        if not new:
            return made
        workload = workload.edited(new)
        made += new
