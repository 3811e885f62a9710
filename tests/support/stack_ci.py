"""Settings for the stack's own CI, and the workflow that they produce."""

from greenflag.stack.workflows.stack_ci import stack_workflow
from tests.support.stacks import stack_settings

CI = {
    "repository": "gpu-infra",
    "backend": "gs://acme-state/greenflag",
    "key": "projects/acme-inference/locations/global/keyRings/pulumi/cryptoKeys/dev",
    "previewApp": "Iv23reads",
    "deployApp": "Iv23writes",
}


def ci_workflow(stack="prod", **ci):
    settings = stack_settings(stack, ci=CI | ci, **{"gcp:project": "acme-inference"})
    return stack_workflow(settings, settings.ci, stack).render()
