"""Counts the nodes, and their GPUs, that a program's clusters, node pools and VMs can start."""
