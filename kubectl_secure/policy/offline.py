"""A verdict that needs no cluster."""

from kubectl_secure.policy.pod_security.levels import Level, check_pod
from kubectl_secure.policy.schema import check_schema
from kubectl_secure.policy.workload import Result, Workload


def judge(workload: Workload, level: Level) -> Result:
    findings = check_schema(workload) + check_pod(workload.template, level)
    return Result(workload, findings, namespace=workload.namespace)
