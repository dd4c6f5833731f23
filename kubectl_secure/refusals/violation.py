"""One rule's objection to a pod, as an engine's parser returns it."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from kubectl_secure.refusals.requirement import NO_REQUIREMENTS, Alternatives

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
_FOR_CONTROLLER = re.compile(r"autogen-(?:cronjob-)?|/spec/template(?=/)")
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
class Violation:
    engine: Engine
    policy: str
    message: str
    # What the engine's own format gives. Kyverno's paths stop at the first missing parent.
    requirements: Alternatives = NO_REQUIREMENTS
    # The requirements are all that the rule asks, so nothing else is worth trying.
    complete: bool = False
    # The message has no prose to read: it is an expression, or the requirements hold all of it.
    is_formal: bool = False
    # Meeting any one of the violations that have this set is enough.
    is_alternative: bool = False
    # The engine failed to evaluate the policy. That is no verdict, but a field that the pod lacks may be the cause.
    policy_error: bool = False
    # The server failed to evaluate the pod, so nothing about the pod is at fault.
    outage: bool = False
    # The ValidatingAdmissionPolicy that Gatekeeper generated from the constraint, if that is what answered.
    generated_policy: str = ""
    # The binding of a ValidatingAdmissionPolicy, which names its parameters.
    binding: str = ""

    @property
    def as_for_pod(self) -> "Violation":
        """Kyverno copies a rule about pods to their controllers, under a name with a prefix."""
        policy, message = (_FOR_CONTROLLER.sub("", text) for text in (self.policy, self.message))
        return replace(self, policy=policy, message=message)

    @property
    def rule(self) -> str:
        engine = ENGINE_NAMES[self.engine]
        return f"{engine} {self.policy}" if self.policy else engine
