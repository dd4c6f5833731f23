"""One control a file. Each function takes the pod and the minor version of the policy."""
