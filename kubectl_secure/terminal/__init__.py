"""This process's own stdin, stdout, stderr and signals."""
