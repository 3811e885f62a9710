"""Google Cloud: the REST client, sign-in for jobs, quotas and reservations."""
