"""Finds what stands between a stack and a working pipeline. Only the registry trial writes."""
