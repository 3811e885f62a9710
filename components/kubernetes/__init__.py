"""What the stack declares in Kubernetes clusters."""
