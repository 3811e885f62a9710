"""Benchmarks: each gives ratios from one run. `make bench` runs them, and CI does not."""
