"""Derives a stack's node pools and runner sets from its settings, with their sizes and cost."""
