"""A real one-node Kubernetes cluster on loopback, and the means to drive the plugin against it."""
