"""A fake for each Pulumi provider. Each creates nothing, and refuses what the real one would."""
