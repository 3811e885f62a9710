"""The steps that run on a GPU runner, `check` and `prewarm`, and their containers and caches."""
