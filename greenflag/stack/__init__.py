"""Describes a stack: turns settings into plain data, with no Pulumi import."""
