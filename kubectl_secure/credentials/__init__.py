"""The exec credential plugin: the ExecCredential protocol, the store, and the sources."""
