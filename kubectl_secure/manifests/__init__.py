"""Find and read manifest files, for `check`, `fix` and `reach`."""
