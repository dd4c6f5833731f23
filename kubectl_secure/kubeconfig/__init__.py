"""Load, resolve and edit kubeconfig files, as kubectl does."""
