"""Reads plain provider resources, whoever wrote them, for the policy pack and the review."""
