"""`check` and `fix`: judge workloads offline, by dry-run, or live."""
