"""Build the pod from the user's options. Nothing here talks to a cluster."""
