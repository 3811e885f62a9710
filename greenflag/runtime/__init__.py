"""What runs in a job or a pod. The runner image ships it, so it imports no Pulumi."""
