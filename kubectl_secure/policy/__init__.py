"""What a compliant pod looks like. Pure functions over plain data: no I/O."""
