"""A fake GitHub: its published REST API, and the service that queues a workflow's jobs."""
