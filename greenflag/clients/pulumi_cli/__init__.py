"""Runs the Pulumi CLI, and reads its projects, state and event log."""
