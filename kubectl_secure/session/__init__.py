"""Launch a pod, wait for it, carry its streams and remove it."""
