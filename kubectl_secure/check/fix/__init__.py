"""Decide which edits get a workload admitted, and make them in its file."""
