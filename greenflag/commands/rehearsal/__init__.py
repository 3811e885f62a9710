"""A stack on the real Pulumi engine, with stand-ins in place of the providers."""
