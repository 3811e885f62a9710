"""What runs inside the runner, sidecar and broker containers."""
