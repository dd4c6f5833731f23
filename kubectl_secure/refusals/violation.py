"""One rule's objection to a pod, as an engine's parser returns it."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

Engine = Literal[
    "psa",
    "psp",
    "scc",
    "kyverno",
    "gatekeeper",
    "vap",
    "gke-warden",
    "kubewarden",
    "quota",
    "limitrange",
    "rbac",
    "webhook",
]
# What messages put before the name of a policy.
ENGINE_NAMES: dict[Engine, str] = {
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


@dataclass(frozen=True)
class Bound:
    """A stated minimum or maximum for a field such as `limits.cpu`."""

    field: str
    value: Decimal
    is_maximum: bool
    # What the server counted for the whole pod, injected sidecars included.
    observed: Decimal | None = None


@dataclass(frozen=True)
class Violation:
    engine: Engine
    policy: str
    message: str
    # JSON pointers, as far as the engine gives them. Kyverno's stop at the first missing parent.
    paths: tuple[str, ...] = ()
    bounds: tuple[Bound, ...] = ()
    # What the policy object itself says, where the user may read it.
    evidence: str = ""
    # The server failed to evaluate the pod, so nothing about the pod is at fault.
    outage: bool = False

    @property
    def rule(self) -> str:
        engine = ENGINE_NAMES[self.engine]
        return f"{engine} {self.policy}" if self.policy else engine
