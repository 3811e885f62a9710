"""Kubernetes objects and Helm values as plain data, with no provider imports."""
