"""Reads an engine's workflow file back, whichever version of greenflag wrote it."""

import json
from dataclasses import dataclass
from typing import Any

import yaml

from greenflag.contract.variables import PLAN


@dataclass(frozen=True)
class CommittedWorkflow:
    stack: str
    plan: dict[str, Any]
    """As plain JSON, so that a plan of a later version can be looked into as well."""
    labels: set[str]
    """What its jobs run on."""


def read_workflow(text: str | bytes) -> CommittedWorkflow | None:
    """Returns None for a file that is no engine's workflow."""
    try:
        workflow = yaml.load(text, yaml.CBaseLoader)
        plan = json.loads(workflow["env"][PLAN])
        labels = {str(job.get("runs-on")) for job in workflow["jobs"].values()}
        return CommittedWorkflow(plan["stack"], plan, labels)
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        return None
