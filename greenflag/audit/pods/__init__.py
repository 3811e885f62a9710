"""Counts the pods, and their GPUs, that a program's Kubernetes resources can start."""
