"""`auth setup`: plan the change to a kubeconfig, try it, and write it."""
