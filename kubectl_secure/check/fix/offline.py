"""The harmless edits that bring a workload as near to a Pod Security level as it can come, with no cluster."""

from dataclasses import dataclass

from kubectl_secure.check.findings import EditSearch
from kubectl_secure.check.offline import judge
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level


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
