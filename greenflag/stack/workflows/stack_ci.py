"""Builds the workflow of the stack's own repository, which runs on GitHub-hosted runners.

pull request:        preview (read-only) -> comment
push, or on demand:  deploy
each night:          drift -> issue
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from greenflag.contract.registry import ArtifactRegistry, registry_of
from greenflag.names import Names
from greenflag.settings.ci import Ci
from greenflag.settings.stack import Settings
from greenflag.stack.workflows import actions
from greenflag.stack.workflows.model import (
    Concurrency,
    Job,
    Step,
    Workflow,
    expression,
    literal,
    quote,
)
from greenflag.stack.workflows.stack_ci_posts import RUNNER, comment_job, issue_job

Role = Literal["preview", "deploy"]

CHECKOUT_FOLDER = "stack"
"""Google's action leaves its credentials in the workspace, which must stay out of image builds."""
DEPLOY_MINUTES = 360
"""The maximum on a hosted runner. Removing a runner waits for its job, which may take hours."""
PREVIEW_MINUTES = 30

INSTALL = """\
gh auth setup-git --hostname github.com  # For a greenflag that is in a private repository.
python3 -m venv .venv
.venv/bin/python -m pip install --quiet --requirement requirements.txt
"""
WRITE_KUBECONFIG = """\
(umask 077 && mkdir -p ~/.kube && printenv CONTENT > ~/.kube/config)
"""
EXPORT_REPORT = """\
if [ -s "$RUNNER_TEMP/report.md" ]; then
  cat "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY"
  echo "report=$(base64 --wrap=0 "$RUNNER_TEMP/report.md")" >> "$GITHUB_OUTPUT"
fi
"""
FLAGS = (
    '--stack "$STACK" --policy-pack policies '
    '${POLICY_CONFIG:+"--policy-pack-config=$POLICY_CONFIG"}'
)


@dataclass(frozen=True)
class CiNames:
    """The names that the workflow shares with the resources that it needs."""

    names: Names

    @property
    def workflow_path(self) -> str:
        return self.names.workflow_path("ci")

    @property
    def environment(self) -> str:
        """The GitHub environment with the deploying App's key. Only `ci.branch` may use it."""
        return self.names.of("deploy")

    @property
    def identity_provider(self) -> str:
        return self.names.variable("ci", "identity-provider")

    def service_account(self, role: Role) -> str:
        return self.names.of(role, limit=30)

    def secret(self, role: Role, kind: Literal["app-key", "kubeconfig"]) -> str:
        """The name of an Actions secret that the user sets.

        The stack does not manage it, because a preview could read it from the state.
        """
        return self.names.variable(role, kind)


def stack_workflow(settings: Settings, ci: Ci, stack: str) -> Workflow:
    """Returns the workflow for the stack that Pulumi knows as `stack`."""
    ci_names = CiNames(settings.names)
    on_branch = f"github.ref == {quote(f'refs/heads/{ci.branch}')}"

    def job(name: str, role: Role, condition: str, steps: Sequence[Step]) -> Job:
        is_deploy = name == "deploy"
        return Job(
            name=f"{name} {settings.name}",
            if_=condition,
            runs_on=RUNNER,
            environment=ci_names.environment if role == "deploy" else None,
            # A waiting deployment is replaced by a newer one, which deploys its commits too.
            concurrency=Concurrency(group=ci_names.environment, cancel_in_progress=False)
            if is_deploy
            else None,
            timeout_minutes=DEPLOY_MINUTES if is_deploy else PREVIEW_MINUTES,
            permissions={"contents": "read", "id-token": "write"},
            outputs=None if is_deploy else {"report": expression("steps.hand-over.outputs.report")},
            steps=[*_set_up(settings, ci, role), *steps],
        )

    from_this_repository = "github.event.pull_request.head.repo.full_name == github.repository"
    # A manual run also undoes drift. A merge applies only what its preview showed.
    up = f'exec pulumi up --yes --non-interactive --refresh="$REFRESH" {FLAGS}'
    is_manual = "github.event_name == 'workflow_dispatch'"
    return Workflow(
        name=f"greenflag {settings.name}",
        on={
            "pull_request": {"branches": [ci.branch]},
            "push": {"branches": [ci.branch]},
            "schedule": [{"cron": "23 5 * * *"}],
            "workflow_dispatch": {},
        },
        # A newer push to a pull request cancels its older preview. Other runs are not grouped.
        concurrency=Concurrency(
            group=f"{ci_names.names.of('ci')}-{expression('github.head_ref || github.run_id')}",
            cancel_in_progress=True,
        ),
        env={
            "PULUMI_BACKEND_URL": ci.backend,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "STACK": literal(stack),
            "POLICY_CONFIG": literal(ci.policy_config or ""),
        },
        jobs={
            "preview": job(
                "preview",
                "preview",
                f"github.event_name == 'pull_request' && {from_this_repository}",
                _report(ci, "preview"),
            ),
            "comment": comment_job(settings.name, "preview"),
            "deploy": job(
                "deploy",
                "deploy",
                f"{on_branch} && (github.event_name == 'push' || {is_manual})",
                [_run(ci, "Deploy with policies", up, REFRESH=expression(is_manual))],
            ),
            # A refresh reads Kubernetes Secrets, which the preview's identity may not.
            "drift": job(
                "drift", "deploy", "github.event_name == 'schedule'", _report(ci, "drift")
            ),
            "issue": issue_job(settings.name, "drift"),
        },
    )


def _set_up(settings: Settings, ci: Ci, role: Role) -> list[Step]:
    """Returns the steps that check out the project, sign in as `role` and install the programs."""
    ci_names, is_preview = CiNames(settings.names), role == "preview"
    read_only = ("administration", "contents", "organization-self-hosted-runners")
    # The branch's newest commit, so that a late or repeated run cannot roll the stack back.
    newest = {} if is_preview else {"ref": f"refs/heads/{ci.branch}"}
    steps = [
        Step(
            name="Check out",
            uses=actions.CHECKOUT,
            with_={"path": CHECKOUT_FOLDER, "persist-credentials": False, **newest},
        ),
        Step(
            name="Sign in to GitHub",
            id="app",
            uses=actions.APP_TOKEN,
            with_={
                "client-id": ci.preview_app if is_preview else ci.deploy_app,
                "private-key": expression(f"secrets.{ci_names.secret(role, 'app-key')}"),
                "owner": settings.owner,
            }
            | {f"permission-{name}": "read" for name in read_only if is_preview},
        ),
        Step(
            name="Sign in to Google Cloud",
            uses=actions.GOOGLE_AUTH,
            with_={
                "project_id": str(settings.project),
                "workload_identity_provider": expression(f"vars.{ci_names.identity_provider}"),
                "service_account": settings.account_email(ci_names.service_account(role)),
            },
        ),
        Step(
            name="Install Pulumi", uses=actions.PULUMI, with_={"pulumi-version": ci.pulumi_version}
        ),
        _run(ci, "Install the project", INSTALL),
    ]
    if settings.gke_pools:
        plugin = {"install_components": "gke-gcloud-auth-plugin"}
        steps.append(Step(name="Install gcloud", uses=actions.GCLOUD, with_=plugin))
    if settings.existing_pools:
        content = {"CONTENT": expression(f"secrets.{ci_names.secret(role, 'kubeconfig')}")}
        steps.append(Step(name="Write the kubeconfig", env=content, run=WRITE_KUBECONFIG))
    registry = registry_of(settings)
    if isinstance(registry, ArtifactRegistry) and not is_preview:
        host = {"REGISTRY": registry.host}
        run = 'gcloud auth configure-docker --quiet "$REGISTRY"'
        steps.append(Step(name="Let Docker push", env=host, run=run))
    return steps


def _report(ci: Ci, command: str) -> list[Step]:
    run = f'exec .venv/bin/greenflag {command} {FLAGS} --markdown "$RUNNER_TEMP/report.md"'
    return [
        _run(ci, f"Run greenflag {command}", run),
        Step(name="Hand over the report", id="hand-over", if_="!cancelled()", run=EXPORT_REPORT),
    ]


def _run(ci: Ci, name: str, run: str, **env: str) -> Step:
    return Step(
        name=name,
        env={"GITHUB_TOKEN": expression("steps.app.outputs.token"), **env},
        working_directory=literal(f"{CHECKOUT_FOLDER}/{ci.directory}".removesuffix("/.")),
        run=run,
    )
