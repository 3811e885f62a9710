"""Moved to `stack`."""

from greenflag.clients.pulumi_cli.stack import PulumiStack as RealStack
from greenflag.clients.pulumi_cli.stack import short_name

__all__ = ["RealStack", "short_name"]
