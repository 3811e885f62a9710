"""Runs the pipeline on this machine: real Docker, Kubernetes and registry, and thin stand-ins."""
