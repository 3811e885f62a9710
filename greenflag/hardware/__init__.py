"""Facts about GPUs, machines, zones and prices."""
