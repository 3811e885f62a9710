"""Error rates and GPU time of the checks, in seeded simulation."""
