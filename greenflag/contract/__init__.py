"""What `pulumi up` tells a job or a pod: the plan, environment variables, paths and labels."""
