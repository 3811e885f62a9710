"""Validates a whole stack: parses its settings, and applies the rules that span them."""
