"""Say which workload and which field a finding is about, alike in every form."""

from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.workload import Result, Workload


def namespace(result: Result) -> str:
    return result.namespace or result.workload.namespace


def full_name(result: Result) -> str:
    parts = (namespace(result), result.workload.kind.lower(), result.workload.name or "(unnamed)")
    return "/".join(part for part in parts if part)


def pointers(workload: Workload, finding: Finding) -> list[str]:
    """From the root of the whole object."""
    return [workload.locate(field) if finding.in_pod else field for field in finding.fields]


def dotted(field: str) -> str:
    """/spec/containers/0/name as the API server writes it: spec.containers[0].name."""
    parts = (part.replace("~1", "/").replace("~0", "~") for part in field.split("/")[1:])
    return "".join(f".{part}" if part.isidentifier() else f"[{part}]" for part in parts).removeprefix(".")
