"""Counts the pods, and their GPUs, that a program's Kubernetes resources can start."""

from greenflag.audit.pods.reader import read_pods as read_pods
