"""A rule of a custom policy, in one form for all kinds.

Custom policies are not evaluated. They are read only far enough to rule them out, so each field of a rule may cover
more than the policy does, and must never cover less.
"""

from dataclasses import dataclass
from enum import Enum, Flag, auto

from kubectl_secure.objects.selectors import Selector
from kubectl_secure.reach.policies import Direction, IPBlock, PodPeer
from kubectl_secure.reach.ports import ALL_PORTS, PortSet

EVERY_POD = PodPeer(Selector(), Selector())


class Effect(Flag):
    NONE = 0
    # It may block what NetworkPolicies allow.
    DENY = auto()
    # It is consulted after NetworkPolicies, and so only for a pod that none of them isolates.
    DENY_UNLESS_ISOLATED = auto()
    # It may allow what NetworkPolicies block.
    ALLOW = auto()


class Wildcard(Enum):
    ANY_PEER = auto()
    # Any address may be a node's, except that of a pod on the pod network.
    ANY_NODE = auto()


CustomPeer = PodPeer | IPBlock | Wildcard


@dataclass(frozen=True, slots=True)
class CustomRule:
    direction: Direction
    effect: Effect
    # The pods that it may select, among those of its policy's namespace if it has one.
    subjects: tuple[PodPeer, ...] = (EVERY_POD,)
    # It may select nodes, and with them the pods that have hostNetwork.
    selects_nodes: bool = False
    # The other end. A PodPeer here always has a selector for namespaces.
    peers: tuple[CustomPeer, ...] = (Wildcard.ANY_PEER,)
    # It does not apply to traffic to a pod on the pod network.
    outside_only: bool = False
    ports: PortSet = ALL_PORTS
    # What the user is told when it may apply.
    message: str = ""
