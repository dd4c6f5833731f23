"""A verdict that needs no cluster."""

from kubectl_secure.check.schema import check_schema
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level, check_pod


def judge(workload: Workload, level: Level) -> Result:
    findings = check_schema(workload) + check_pod(workload.template, level)
    return Result(workload, findings, namespace=workload.namespace)
