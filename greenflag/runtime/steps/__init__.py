"""What the jobs of an engine's workflow do. Nothing here imports Pulumi."""
