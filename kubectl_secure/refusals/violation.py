"""One rule's objection to a pod, as an engine's parser hands it on."""

from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Bound:
    """A stated floor or ceiling for a field such as `limits.cpu`. `observed` counts the whole pod, sidecars too."""

    field: str
    value: Decimal
    is_ceiling: bool
    observed: Decimal | None = None


@dataclass(frozen=True)
class Violation:
    engine: str
    policy: str
    message: str
    # JSON pointers, as far as the engine gives them. Kyverno's stop at the first missing parent.
    paths: tuple[str, ...] = ()
    bounds: tuple[Bound, ...] = ()
    # What the policy object itself says, where the user may read it.
    evidence: str = ""
    # The server failed to judge the pod, so nothing about the pod is at fault.
    outage: bool = False

    @property
    def rule(self) -> str:
        return " ".join(part for part in (ENGINE_NAMES[self.engine], self.policy) if part)


ENGINE_NAMES = {
    "psa": "Pod Security",
    "psp": "PodSecurityPolicy",
    "scc": "SecurityContextConstraints",
    "kyverno": "Kyverno policy",
    "gatekeeper": "Gatekeeper constraint",
    "vap": "ValidatingAdmissionPolicy",
    "gke-warden": "GKE Warden",
    "kubewarden": "Kubewarden policy",
    "quota": "ResourceQuota",
    "limitrange": "LimitRange",
    "rbac": "RBAC",
    "webhook": "webhook",
}
