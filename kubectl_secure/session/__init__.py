"""`shell`, `run`, `exec` and `cleanup`: launch a pod, wait for it, carry its streams, and remove it."""
