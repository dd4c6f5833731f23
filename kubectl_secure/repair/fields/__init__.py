"""A file for each group of fields. Each repair yields its candidates, best first, to be tried by dry-run."""
