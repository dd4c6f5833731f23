"""The kinds of foreign policy, each with the most that one of them can do."""

import difflib
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.reach import foreign_readers as readers
from kubectl_secure.reach.foreign import Effect, ForeignRule
from kubectl_secure.reach.policies import EGRESS, INGRESS


def _both_ways(effect: Effect, on_nodes: bool = False) -> tuple[ForeignRule, ...]:
    return tuple(ForeignRule(way, effect, on_nodes=on_nodes) for way in (INGRESS, EGRESS))


_ANY_POD = _both_ways(Effect.DENY | Effect.ALLOW)
_ANY_POD_OR_NODE = _both_ways(Effect.DENY | Effect.ALLOW, on_nodes=True)
_BASELINE = _both_ways(Effect.DENY_UNLESS_ISOLATED)
_FIREWALL = (ForeignRule(EGRESS, Effect.DENY, outside_only=True),)
_FQDN = (ForeignRule(EGRESS, Effect.DENY), ForeignRule(EGRESS, Effect.ALLOW, outside_only=True))


@dataclass(frozen=True)
class ForeignKind:
    group: str
    name: str
    # None when the kind is not one that we know.
    namespaced: bool | None
    read: Callable[[Object], Iterable[ForeignRule]] | None
    # Stands for a policy that cannot be listed or understood.
    widest: tuple[ForeignRule, ...] = _ANY_POD
    # False for a cloud firewall's kind, which counts only when one of its objects can be read.
    counts_unread: bool = True

    def __str__(self) -> str:
        return f"{self.name} ({self.group})"

    def scope_of(self, manifest: Object, namespace: str) -> str:
        """The namespace that a policy from a file acts in, or an empty name for the whole cluster."""
        if self.namespaced is None:
            return str(dig(manifest, "metadata", "namespace") or "")
        return namespace if self.namespaced else ""

    def rules_of(self, manifest: Object, scope: str) -> list[ForeignRule]:
        name = f"{scope}/{shapes.name_of(manifest)}" if scope else shapes.name_of(manifest)
        sentence = f"{self.name} {name} ({self.group}) may apply, and is not evaluated"
        if self.read is None:
            return self.widest_rules(sentence)
        try:
            return [replace(rule, sentence=sentence) for rule in self.read(manifest)]
        except InputError as error:
            return self.widest_rules(f"{sentence} ({error.message})")

    def unread_rules(self, sentence: str) -> list[ForeignRule]:
        """Stand for the policies of this kind when they cannot be listed."""
        return self.widest_rules(sentence) if self.counts_unread else []

    def widest_rules(self, sentence: str) -> list[ForeignRule]:
        return [replace(rule, sentence=sentence) for rule in self.widest]


FOREIGN_KINDS = (
    ForeignKind("policy.networking.k8s.io", "AdminNetworkPolicy", False, readers.admin),
    ForeignKind("policy.networking.k8s.io", "BaselineAdminNetworkPolicy", False, readers.baseline_admin, _BASELINE),
    ForeignKind("policy.networking.k8s.io", "ClusterNetworkPolicy", False, readers.admin),
    ForeignKind("cilium.io", "CiliumNetworkPolicy", True, readers.cilium),
    ForeignKind("cilium.io", "CiliumClusterwideNetworkPolicy", False, readers.cilium_clusterwide, _ANY_POD_OR_NODE),
    ForeignKind("projectcalico.org", "NetworkPolicy", True, readers.calico),
    ForeignKind("projectcalico.org", "GlobalNetworkPolicy", False, readers.calico_global, _ANY_POD_OR_NODE),
    ForeignKind("crd.projectcalico.org", "NetworkPolicy", True, readers.calico),
    ForeignKind("crd.projectcalico.org", "GlobalNetworkPolicy", False, readers.calico_global, _ANY_POD_OR_NODE),
    ForeignKind("crd.antrea.io", "NetworkPolicy", True, readers.antrea),
    ForeignKind("crd.antrea.io", "ClusterNetworkPolicy", False, readers.antrea, _ANY_POD_OR_NODE),
    ForeignKind("networking.gke.io", "FQDNNetworkPolicy", True, readers.gke_fqdn, _FQDN),
    ForeignKind("networking.k8s.aws", "ClusterNetworkPolicy", False, readers.admin),
    ForeignKind("networking.k8s.aws", "ApplicationNetworkPolicy", True, readers.eks_application),
    ForeignKind(
        "vpcresources.k8s.aws",
        "SecurityGroupPolicy",
        True,
        readers.eks_security_group,
        _both_ways(Effect.DENY),
        counts_unread=False,
    ),
    ForeignKind("k8s.ovn.org", "EgressFirewall", True, readers.egress_firewall, _FIREWALL),
    ForeignKind("network.openshift.io", "EgressNetworkPolicy", True, readers.egress_firewall, _FIREWALL),
)
_BY_NAME = {(kind.group, kind.name): kind for kind in FOREIGN_KINDS}


def foreign_kind(group: str, kind: str) -> ForeignKind | None:
    """Besides the table's kinds, any custom resource whose kind ends in NetworkPolicy."""
    if (group, kind) in _BY_NAME:
        return _BY_NAME[group, kind]
    if not kind.endswith("NetworkPolicy") or "." not in group or group == "networking.k8s.io":
        return None
    return None if _has_no_effect(kind) else ForeignKind(group, kind, None, None)


def _has_no_effect(kind: str) -> bool:
    """Calico's staged policies are not enforced, and a MultiNetworkPolicy acts only on secondary networks."""
    return kind.startswith("Staged") or kind == "MultiNetworkPolicy"


@functools.lru_cache(maxsize=256)
def intended_policy(group: str, kind: str) -> tuple[str, str] | None:
    """The group and kind of the policy that these are a misspelling of, if they are one."""
    known = [("networking.k8s.io", "NetworkPolicy"), *_BY_NAME]
    if (group, kind) in known or _has_no_effect(kind) or kind.endswith("List"):
        return None
    # Kubernetes's own groups have no other kinds with such names. Another project's group may.
    if "." in group and not group.endswith(".k8s.io"):
        known = [each for each in known if _similarity(each[0], group) >= 0.8]
    near = [each for each in known if _similarity(each[1], kind) >= 0.85]
    return max(near, key=lambda each: (_similarity(each[1], kind), _similarity(each[0], group)), default=None)


def _similarity(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, first.lower(), second.strip().lower()).ratio()
