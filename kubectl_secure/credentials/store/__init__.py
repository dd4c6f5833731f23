"""Where credentials are kept: encrypted records, the live tokens of the fast path, and locks."""
