"""Scripts that set up and maintain the repository."""
