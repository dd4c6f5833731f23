"""The system's and the user's config files."""
