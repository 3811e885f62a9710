"""Turns one job of a run into a workflow of its own, which `act` can run in a pod."""

import base64
import json
from typing import Any

from lab.github.expressions import rename
from lab.github.runs import Job

SERVICE_KEYS = {"needs", "if", "name", "environment", "continue-on-error", "outputs"}
# act's built-in checkout leaves out .git.
CHECKOUT = {
    "name": "Check out",
    "run": "git -c advice.detachedHead=false -c init.defaultBranch=main"
    ' clone --quiet "$LAB_FOLDER/bundle" .',
}


def assignment(job: Job, token: str, addresses: dict[str, str]) -> dict[str, Any]:
    """Returns the message that gives a job to a runner."""
    run, repository = job.run, job.run.repository
    outputs = job.spec.get("outputs", {})
    save_outputs = {
        "name": "Complete job",
        "if": "always()",
        "env": {f"OUTPUT_{index}": value for index, value in enumerate(outputs.values())},
        "run": 'env --null >"$LAB_FOLDER/outputs"',
    }
    spec = {key: value for key, value in job.spec.items() if key not in SERVICE_KEYS}
    steps = [
        CHECKOUT if step.get("uses", "").startswith("actions/checkout@") else step
        for step in spec["steps"]
    ]
    spec["steps"] = [*steps, save_outputs]
    workflow = {
        "name": run.workflow.get("name", "lab"),
        "on": {run.event: run.workflow.get("on", {}).get(run.event)},
        "env": run.workflow.get("env", {}),
        "defaults": {"run": {"shell": "/home/runner/bin/step {0}"}},
        "jobs": {job.key: _without_needs(spec)},
    }
    text = json.dumps(workflow)
    return {
        "workflow": workflow,
        "label": job.label,
        "event": run.event,
        "payload": run.payload,
        "outputs": list(outputs),
        "bundle": base64.b64encode(run.bundle if CHECKOUT in steps else b"").decode(),
        "secret": {
            "GITHUB_TOKEN": token,
            **{name: value for name, value in repository.secrets.items() if name in text},
        },
        "var": {**repository.variables, "LAB_NEEDS": json.dumps(job.needs_context)},
        "env": {
            **addresses,
            "GITHUB_REF": run.ref,
            "GITHUB_REPOSITORY": repository.full_name,
            "GITHUB_RUN_ATTEMPT": str(run.attempt),
            "GITHUB_RUN_ID": str(run.id),
            "SHA_REF": run.commit,
        },
    }


def _without_needs(value: Any) -> Any:
    """Rewrites the `needs` context to read a variable, since `act` sees no other job."""
    if isinstance(value, dict):
        return {key: _without_needs(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_needs(item) for item in value]
    return rename(value, "needs", "fromJSON(vars.LAB_NEEDS)") if isinstance(value, str) else value
