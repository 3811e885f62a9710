from greenflag.runtime.checks.stats.accuracy import compare

__all__ = ["compare"]
