"""A rule of a foreign policy: one that filters traffic and is not Kubernetes's NetworkPolicy.

Foreign policies are not evaluated. They are read only far enough to rule them out, so each field of a rule may cover
more than the policy does, and must never cover less.
"""

from dataclasses import dataclass
from enum import Enum, Flag, auto

from kubectl_secure.objects.selectors import Selector
from kubectl_secure.reach.policies import Block, Peer
from kubectl_secure.reach.ports import ALL, Ports

EVERY_POD = Peer(Selector(), Selector())


class Effect(Flag):
    NONE = 0
    # It may block what NetworkPolicies allow.
    DENY = auto()
    # It is consulted after NetworkPolicies, and so only for a pod that none of them isolates.
    DENY_UNLESS_ISOLATED = auto()
    # It may allow what NetworkPolicies block.
    ALLOW = auto()


class Peers(Enum):
    ANYONE = auto()
    # Any address may be a node's, except that of a pod on the pod network.
    NODES = auto()


@dataclass(frozen=True, slots=True)
class ForeignRule:
    way: str
    effect: Effect
    # The pods that it may select, among those of its policy's namespace if it has one.
    subjects: tuple[Peer, ...] = (EVERY_POD,)
    # It may select nodes, and with them the pods that have hostNetwork.
    on_nodes: bool = False
    # The other end. A Peer here always has a selector for namespaces.
    peers: tuple[Peer | Block | Peers, ...] = (Peers.ANYONE,)
    # It has no say in traffic to a pod on the pod network.
    outside_only: bool = False
    ports: Ports = ALL
    # What the user is told when it may apply.
    sentence: str = ""
