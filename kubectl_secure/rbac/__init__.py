"""Who the caller is, what they may do, and the Role to ask for."""
