"""`greenflag rehearse`: runs a stack on the real Pulumi engine, with fake providers."""
