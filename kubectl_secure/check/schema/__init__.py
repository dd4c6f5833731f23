"""Find, without a cluster, what the API server's own validation would refuse in a workload."""
