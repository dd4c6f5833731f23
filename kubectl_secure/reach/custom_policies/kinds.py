"""The kinds of custom policy, each with its reader and with the most that one of its policies can do."""

import difflib
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.reach.custom_policies import readers
from kubectl_secure.reach.custom_policies.rules import CustomRule, Effect
from kubectl_secure.reach.policies import DIRECTIONS, EGRESS

# A name that is at least this similar to a known one is taken for a misspelling of it.
_SIMILAR_GROUP = 0.8
_SIMILAR_KIND = 0.85


def _in_both_directions(effect: Effect, *, selects_nodes: bool = False) -> tuple[CustomRule, ...]:
    return tuple(CustomRule(direction, effect, selects_nodes=selects_nodes) for direction in DIRECTIONS)


_ANY_POD = _in_both_directions(Effect.DENY | Effect.ALLOW)
_ANY_POD_OR_NODE = _in_both_directions(Effect.DENY | Effect.ALLOW, selects_nodes=True)
_BASELINE = _in_both_directions(Effect.DENY_UNLESS_ISOLATED)
_FIREWALL = (CustomRule(EGRESS, Effect.DENY, outside_only=True),)
_FQDN = (CustomRule(EGRESS, Effect.DENY), CustomRule(EGRESS, Effect.ALLOW, outside_only=True))


@dataclass(frozen=True)
class CustomKind:
    group: str
    name: str
    # These two are None for a kind that is not in CUSTOM_KINDS.
    read: Callable[[Object], Iterable[CustomRule]] | None
    namespaced: bool | None = True
    # The rules that are assumed of a policy that cannot be listed or understood.
    worst_case: tuple[CustomRule, ...] = _ANY_POD
    # False for a cloud firewall's kind, which counts only when one of its objects can be read.
    counts_if_unlisted: bool = True

    def __str__(self) -> str:
        return f"{self.name} ({self.group})"

    def scope_of(self, manifest: Object, namespace: str) -> str:
        """The namespace that a policy from a file acts in, or an empty name for the whole cluster."""
        if self.namespaced is None:
            return str(dig(manifest, "metadata", "namespace") or "")
        return namespace if self.namespaced else ""

    def rules_of(self, manifest: Object, scope: str) -> list[CustomRule]:
        name = shapes.name_of(manifest)
        if scope:
            name = f"{scope}/{name}"
        message = f"{self.name} {name} ({self.group}) may apply, and is not evaluated"
        if self.read is None:
            return _with_message(self.worst_case, message)
        try:
            return _with_message(self.read(manifest), message)
        except InputError as error:
            return _with_message(self.worst_case, f"{message} ({error.message})")

    def rules_if_unlisted(self, message: str) -> list[CustomRule]:
        """The rules that stand for the policies of this kind when they cannot be listed."""
        return _with_message(self.worst_case, message) if self.counts_if_unlisted else []


def _with_message(rules: Iterable[CustomRule], message: str) -> list[CustomRule]:
    return [replace(rule, message=message) for rule in rules]


_cluster_scoped = functools.partial(CustomKind, namespaced=False)
CUSTOM_KINDS = (
    _cluster_scoped("policy.networking.k8s.io", "AdminNetworkPolicy", readers.admin),
    _cluster_scoped(
        "policy.networking.k8s.io", "BaselineAdminNetworkPolicy", readers.baseline_admin, worst_case=_BASELINE
    ),
    _cluster_scoped("policy.networking.k8s.io", "ClusterNetworkPolicy", readers.admin),
    CustomKind("cilium.io", "CiliumNetworkPolicy", readers.cilium),
    _cluster_scoped(
        "cilium.io", "CiliumClusterwideNetworkPolicy", readers.cilium_clusterwide, worst_case=_ANY_POD_OR_NODE
    ),
    CustomKind("projectcalico.org", "NetworkPolicy", readers.calico),
    _cluster_scoped("projectcalico.org", "GlobalNetworkPolicy", readers.calico_global, worst_case=_ANY_POD_OR_NODE),
    CustomKind("crd.projectcalico.org", "NetworkPolicy", readers.calico),
    _cluster_scoped("crd.projectcalico.org", "GlobalNetworkPolicy", readers.calico_global, worst_case=_ANY_POD_OR_NODE),
    CustomKind("crd.antrea.io", "NetworkPolicy", readers.antrea),
    _cluster_scoped("crd.antrea.io", "ClusterNetworkPolicy", readers.antrea, worst_case=_ANY_POD_OR_NODE),
    CustomKind("networking.gke.io", "FQDNNetworkPolicy", readers.gke_fqdn, worst_case=_FQDN),
    _cluster_scoped("networking.k8s.aws", "ClusterNetworkPolicy", readers.admin),
    CustomKind("networking.k8s.aws", "ApplicationNetworkPolicy", readers.eks_application),
    CustomKind(
        "vpcresources.k8s.aws",
        "SecurityGroupPolicy",
        readers.eks_security_group,
        worst_case=_in_both_directions(Effect.DENY),
        counts_if_unlisted=False,
    ),
    CustomKind("k8s.ovn.org", "EgressFirewall", readers.egress_firewall, worst_case=_FIREWALL),
    CustomKind("network.openshift.io", "EgressNetworkPolicy", readers.egress_firewall, worst_case=_FIREWALL),
)
_BY_GROUP_AND_KIND = {(kind.group, kind.name): kind for kind in CUSTOM_KINDS}


def find_custom_kind(group: str, kind: str) -> CustomKind | None:
    """Besides the table's kinds, any custom resource whose kind ends in NetworkPolicy."""
    if (group, kind) in _BY_GROUP_AND_KIND:
        return _BY_GROUP_AND_KIND[group, kind]
    is_custom_resource = "." in group and group != "networking.k8s.io"
    if is_custom_resource and kind.endswith("NetworkPolicy") and not _has_no_effect(kind):
        return CustomKind(group, kind, read=None, namespaced=None)
    return None


def _has_no_effect(kind: str) -> bool:
    """Calico's staged policies are not enforced, and a MultiNetworkPolicy acts only on secondary networks."""
    return kind.startswith("Staged") or kind == "MultiNetworkPolicy"


class GroupKind(NamedTuple):
    group: str
    kind: str


@functools.lru_cache(maxsize=256)
def correct_spelling(group: str, kind: str) -> GroupKind | None:
    """The kind of policy that this group and kind are a misspelling of, if they are one."""
    known = [GroupKind("networking.k8s.io", "NetworkPolicy")]
    known += [GroupKind(each.group, each.name) for each in CUSTOM_KINDS]
    if GroupKind(group, kind) in known or _has_no_effect(kind) or kind.endswith("List"):
        return None
    # Kubernetes's own groups have no other kinds with such names. Another project's group may.
    if "." in group and not group.endswith(".k8s.io"):
        known = [each for each in known if _similarity(each.group, group) >= _SIMILAR_GROUP]
    similar = [each for each in known if _similarity(each.kind, kind) >= _SIMILAR_KIND]
    if not similar:
        return None
    return max(similar, key=lambda each: (_similarity(each.kind, kind), _similarity(each.group, group)))


def _similarity(known: str, given: str) -> float:
    return difflib.SequenceMatcher(None, known.lower(), given.strip().lower()).ratio()
