"""The click commands of the credential sources."""
