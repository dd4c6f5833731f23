"""The harmless edits that bring a workload as near to a Pod Security level as it can come, with no cluster."""

from dataclasses import dataclass

from kubectl_secure.check.fix.plan import Search
from kubectl_secure.check.offline import judge
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level


@dataclass(frozen=True)
class OfflinePolicy:
    level: Level

    def search(self, workload: Workload, uid: int | None) -> Search:
        result = self.check(workload)
        return Search(result, offline_edits(workload, self.level) if result.status == "fail" else [])

    def check(self, workload: Workload) -> Result:
        return judge(workload, self.level)


def offline_edits(workload: Workload, level: Level) -> list[Edit]:
    """One edit can uncover the need for another, so it is judged until nothing new is asked for."""
    made: list[Edit] = []
    while True:
        asked = [edit for finding in judge(workload, level).findings if finding.harmless for edit in finding.edits]
        fresh = [edit for edit in asked if edit not in made]
        if not fresh:
            return made
        workload = workload.edited(fresh)
        made += fresh
