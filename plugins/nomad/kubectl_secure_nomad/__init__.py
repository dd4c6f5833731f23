"""`kubectl secure nomad`: the permission pre-flight for Nomad jobs."""
