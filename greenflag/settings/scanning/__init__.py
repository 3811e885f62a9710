"""Finds secrets that stand in plain text, to refuse them in settings and mask them in output."""
