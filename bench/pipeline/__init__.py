"""Pushes through the lab: the stack's own workflow beside stock ones."""
