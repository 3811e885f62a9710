"""Driving the Pulumi CLI: finding it and a project, and reading what a command did."""
