"""The steps that run on a GPU runner: `check` and `wake`, and what they start and fetch."""
