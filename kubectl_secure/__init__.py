"""A kubectl plugin that starts pods which the cluster's policy admits."""

__version__ = "0.1.0"
