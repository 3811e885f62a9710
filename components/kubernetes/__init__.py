"""The components that run GitHub Actions runners in a Kubernetes cluster."""
