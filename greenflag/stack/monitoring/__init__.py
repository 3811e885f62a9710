"""The dashboard and the alerts of the stack's own cluster, as PromQL and plain data."""
