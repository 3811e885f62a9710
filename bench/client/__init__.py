"""The load client beside NVIDIA's aiperf."""
