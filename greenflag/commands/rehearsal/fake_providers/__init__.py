"""One stand-in a provider. Each creates nothing, and refuses what the real service would."""
