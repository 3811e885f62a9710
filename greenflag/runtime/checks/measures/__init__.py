"""What a check asks of a server: sanity probes, logprobs, GSM8K, and timing under load."""
