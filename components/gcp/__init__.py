"""Components for Google Cloud. Each creates its resources in its provider's project."""
