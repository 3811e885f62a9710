"""What the stack puts on GitHub."""
