"""Clusters, services, stand-ins and fixtures that the tests share."""
