"""The steps of an engine's workflow. `greenflag.cli.step` has the table of their commands."""
