"""Thin clients for outside services."""
