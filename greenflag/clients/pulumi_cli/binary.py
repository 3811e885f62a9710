"""Moved to `stack`."""

from greenflag.clients.pulumi_cli.stack import find_pulumi

__all__ = ["find_pulumi"]
