"""Counts the nodes, pods and GPUs in the resources of any Pulumi program.

The policy pack and the preview's report use it. `inventory.Inventory` is the entry point, and
`nodes` and `pods` do the counting.
"""
