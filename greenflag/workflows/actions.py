"""The actions that workflows may use, each pinned to a commit."""

from greenflag.workflows.model import Action

CHECKOUT = Action("actions/checkout", "3d3c42e5aac5ba805825da76410c181273ba90b1")  # v7.0.1
GOOGLE_AUTH = Action(
    "google-github-actions/auth",
    "7c6bc770dae815cd3e89ee6cdf493a5fab2cc093",  # v3.0.0
)
