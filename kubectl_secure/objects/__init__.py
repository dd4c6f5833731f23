"""Kubernetes objects as plain data: kinds, fields, quantities and selectors."""
