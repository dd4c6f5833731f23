"""One file a source of credentials."""
