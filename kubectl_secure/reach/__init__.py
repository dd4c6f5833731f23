"""Whether NetworkPolicies let one pod reach another."""
