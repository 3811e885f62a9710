"""What is known about an engine's releases: append-only records, beside the images."""
