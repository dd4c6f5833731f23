"""Change a pod until admission accepts it, or say what the user must change."""
