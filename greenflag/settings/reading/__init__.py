"""Reads settings from a stack file or from Pulumi's config, and reports mistakes in them."""
