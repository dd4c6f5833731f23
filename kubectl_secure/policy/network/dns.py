"""Whether policies leave a way to the cluster's DNS."""

from kubectl_secure.policy.network.endpoints import Endpoint
from kubectl_secure.policy.network.evaluation import ports_on
from kubectl_secure.policy.network.policies import EGRESS, Policy
from kubectl_secure.policy.network.ports import Ports

# Namespace and name of the Service, in Kubernetes and in OpenShift.
SERVICES = (("kube-system", "kube-dns"), ("openshift-dns", "dns-default"))
PORT = Ports.one("UDP", 53)
# OpenShift's pods listen on 5353, and a policy sees the pod's port.
_ANY_USUAL_PORT = PORT | Ports.one("UDP", 5353)
USUAL_POD = Endpoint("the usual DNS pods", "kube-system", {"k8s-app": "kube-dns"}, {("UDP", "dns"): 53})


def opens_dns_port(policy: Policy) -> bool:
    """To anyone at all: where DNS runs differs between clusters."""
    return any(ports_on(rule, USUAL_POD) & _ANY_USUAL_PORT for rule in policy.rules.get(EGRESS, ()))
