"""Judge a workload with no cluster: by the API's schema and a Pod Security level."""

from kubectl_secure.check.schema.validation import check_schema
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level, check_pod


def judge(workload: Workload, level: Level) -> Result:
    findings = check_schema(workload) + check_pod(workload.template, level)
    return Result(workload, findings, namespace=workload.namespace)
