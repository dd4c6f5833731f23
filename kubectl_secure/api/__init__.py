"""Requests and streams to the API server."""
