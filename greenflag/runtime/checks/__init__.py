"""Decides whether a server is correct, and whether it is slower than the last release."""
