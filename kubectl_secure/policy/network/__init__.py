"""What NetworkPolicies allow, as pure functions over plain data."""
