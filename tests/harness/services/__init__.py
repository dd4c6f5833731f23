"""Real outside services for the tests, each on loopback and ended with the run."""
