"""Network policies that are custom resources, such as Cilium's, Calico's and AdminNetworkPolicy."""
