"""A GPU release pipeline for inference engine forks."""
