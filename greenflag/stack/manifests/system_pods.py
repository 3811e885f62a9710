"""What the stack's service pods share: an account with few rights, and `greenflag pod` to run."""

from greenflag.contract import labels
from greenflag.stack.fleet.sizing import Resources
from greenflag.stack.manifests.context import Manifest, ManifestContext
from greenflag.stack.manifests.placement import place_trusted
from greenflag.stack.manifests.pod import LOCKED_DOWN, resources

RBAC = "rbac.authorization.k8s.io"
SERVICE_SIZE = Resources(20, 128)
TRUSTED = {labels.ROLE: "trusted"}


def account(plan: ManifestContext, name: str, rule: Manifest) -> list[Manifest]:
    subject = {"kind": "ServiceAccount", "name": name, "namespace": plan.site.namespace}
    role = {"apiGroup": RBAC, "kind": "Role", "name": name}
    return [
        plan.manifest("v1", "ServiceAccount", name),
        plan.manifest(f"{RBAC}/v1", "Role", name, rules=[rule]),
        plan.manifest(f"{RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=[subject]),
    ]


def service_pod(
    plan: ManifestContext, account_name: str, words: list[str], container: Manifest, **spec: object
) -> Manifest:
    return {
        "metadata": {"labels": {**plan.stack_label, **TRUSTED, "app": account_name}},
        "spec": {
            **plan.pod_basics(),
            **place_trusted(plan),
            "serviceAccountName": account_name,
            "containers": [
                {
                    "name": words[0],
                    "image": plan.runner_image,
                    "command": ["greenflag", "pod", *words],
                    "resources": resources(plan, SERVICE_SIZE),
                    "securityContext": LOCKED_DOWN,
                    # Pulumi shows this message when the pod does not start.
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    **container,
                }
            ],
            **spec,
        },
    }
