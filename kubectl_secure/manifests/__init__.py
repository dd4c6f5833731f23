"""Read manifests as people save them, find their workloads, and edit their text."""
