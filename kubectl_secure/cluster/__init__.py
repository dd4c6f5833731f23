"""Kubeconfig, HTTP and streams: the only code that talks to Kubernetes."""
