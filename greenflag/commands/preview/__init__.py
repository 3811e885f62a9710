"""What a change does to a real stack, from the Pulumi engine's own preview, written for people."""
