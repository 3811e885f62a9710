"""Moved to `state`."""

from greenflag.clients.pulumi_cli.state import STACK, name_of, type_of

__all__ = ["STACK", "name_of", "type_of"]
