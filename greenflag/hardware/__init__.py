"""Facts about GPUs, machines, zones and prices. It depends on no other layer."""
