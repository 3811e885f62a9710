"""Reads an engine's workflow file back, whichever version of greenflag wrote it."""

import json
from dataclasses import dataclass
from typing import Any

import yaml

from greenflag.contract.variables import PLAN


@dataclass(frozen=True)
class CommittedWorkflow:
    """What other code needs to know about a workflow file in a fork."""

    stack: str
    plan: dict[str, Any]
    """Plain JSON, so that a plan of a later version can be inspected too."""
    labels: set[str]
    """The `runs-on` labels of its jobs."""


def read_workflow(text: str | bytes) -> CommittedWorkflow | None:
    """Returns None for a file that is not an engine's workflow."""
    try:
        workflow = yaml.load(text, yaml.CBaseLoader)
        plan = json.loads(workflow["env"][PLAN])
        labels = {str(job.get("runs-on")) for job in workflow["jobs"].values()}
        return CommittedWorkflow(plan["stack"], plan, labels)
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        return None
