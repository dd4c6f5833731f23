"""`doctor`: who the caller is, what they may do in a namespace, and whether a shell would start."""
