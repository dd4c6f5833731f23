"""Whether policies leave a way to the cluster's DNS."""

from kubectl_secure.objects.selectors import NAME_LABEL
from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.evaluation import ports_on
from kubectl_secure.reach.policies import EGRESS, Block, Peer, Policy
from kubectl_secure.reach.ports import ALL, Ports

# Namespace and name of the Service, in Kubernetes and in OpenShift.
SERVICES = (("kube-system", "kube-dns"), ("openshift-dns", "dns-default"))
PORT = Ports.one("UDP", 53)
# OpenShift's pods listen on 5353, and a policy sees the pod's port.
_ANY_USUAL_PORT = PORT | Ports.one("UDP", 5353)
USUAL_POD = Endpoint("the usual DNS pods", "kube-system", {"k8s-app": "kube-dns"}, {("UDP", "dns"): 53})


def opens_dns_port(policy: Policy) -> bool:
    """Where DNS runs differs between clusters, so a rule that lists the port is trusted to name the right peer."""
    return any(
        rule.numbered != ALL or not rule.peers or any(_may_be_dns(peer, policy) for peer in rule.peers)
        for rule in policy.rules.get(EGRESS, ())
        if ports_on(rule, USUAL_POD) & _ANY_USUAL_PORT
    )


def _may_be_dns(peer: Peer | Block, policy: Policy) -> bool:
    if isinstance(peer, Block):
        return True
    if not peer.pods.matches(USUAL_POD.labels):
        return False
    homes = [namespace for namespace, _ in SERVICES]
    if peer.namespaces is None:
        return policy.namespace in homes
    return any(peer.namespaces.matches({NAME_LABEL: home, "name": home}) for home in homes)
