"""The job that turns a commit into a smoke-tested candidate, and its one rerun."""

from dataclasses import replace

from greenflag.contract.jobs import BUILD_JOB, REBUILD_JOB
from greenflag.contract.plan import Plan
from greenflag.contract.registry import ArtifactRegistry
from greenflag.contract.variables import (
    BASE_IMAGE,
    HUB_TOKEN,
    REGISTRY_PASSWORD,
    RUNNER_IMAGE,
    token_variable,
)
from greenflag.settings.presets import ResolvedEngine
from greenflag.stack.workflows import actions
from greenflag.stack.workflows.commands import (
    actions_variable,
    command,
    login,
    login_permissions,
    outputs,
    secret,
)
from greenflag.stack.workflows.conditions import failed_by_runner
from greenflag.stack.workflows.model import Job, Step, expression, literal

BUILT = "steps.build.outputs.digest"

# Docker's classic image store cannot export a build cache.
USE_CONTAINERD = """\
echo '{"features": {"containerd-snapshotter": true}}' | sudo tee /etc/docker/daemon.json
sudo systemctl restart docker
"""

# The files that GitHub shares with a step are all under RUNNER_TEMP.
INSTALL_FROM_RUNNER_IMAGE = """\
docker login "${IMAGE%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"
docker pull --quiet "$IMAGE"
docker logout "${IMAGE%%/*}"
docker tag "$IMAGE" greenflag-runner
mkdir "$RUNNER_TEMP/greenflag"
cat > "$RUNNER_TEMP/greenflag/greenflag" << 'END'
#!/bin/bash
socket=${DOCKER_HOST:-unix:///var/run/docker.sock}
socket=${socket#unix://}
names=("${!ACTIONS_@}" "${!GITHUB_@}" "${!GREENFLAG_@}" "${!HF_@}")
exec docker run --rm --init --network=host --user="$(id -u):$(stat -c %g "$socket")" \\
  --volume="$socket:/docker.sock" --env=DOCKER_HOST=unix:///docker.sock \\
  --volume="$RUNNER_TEMP:$RUNNER_TEMP" --env=HOME="$RUNNER_TEMP/greenflag" \\
  --volume="$PWD:$PWD" --workdir="$PWD" "${names[@]/#/--env=}" \\
  --entrypoint=greenflag greenflag-runner "$@"
END
chmod +x "$RUNNER_TEMP/greenflag/greenflag"
echo "$RUNNER_TEMP/greenflag" >> "$GITHUB_PATH"
"""


def build_jobs(plan: Plan, engine: ResolvedEngine, condition: str) -> dict[str, Job]:
    """Returns the build job, and the job that repeats it after a runner fault."""
    inputs = actions_variable(plan, BASE_IMAGE) if engine.base_image else {}
    for token in plan.build.secrets.values():
        inputs |= secret(plan, token_variable(token))
    commands = [
        command("Build and push the candidate", "build", login(plan) | inputs),
        command("Smoke test", "smoke", {}, BUILT),
        command(
            "Look for verdicts to reuse", "reuse", login(plan) | secret(plan, HUB_TOKEN), BUILT
        ),
    ]
    failure = {
        name: expression(" || ".join(f"steps.{step.id}.outputs.{name}" for step in commands))
        for name in ("outcome", "attempt")
    }
    build = Job(
        name=BUILD_JOB,
        if_=condition,
        runs_on=engine.build_on or plan.names.builder_label(plan.engine),
        timeout_minutes=engine.build_minutes,
        permissions={"contents": "read", **login_permissions(plan)},
        outputs={
            **outputs("build", "digest", "timings-build"),
            **outputs("smoke", "timings-smoke"),
            **outputs("reuse", "reused"),
            **failure,
        },
        steps=[
            *(_hosted_runner_setup(plan) if engine.build_on else []),
            _checkout(plan, engine),
            *commands,
        ],
    )
    failed = f"needs.{BUILD_JOB}.result == 'failure' && {failed_by_runner(BUILD_JOB)}"
    rebuild = replace(build, name=REBUILD_JOB, needs=[BUILD_JOB], if_=f"!cancelled() && {failed}")
    return {BUILD_JOB: build, REBUILD_JOB: rebuild}


def _checkout(plan: Plan, engine: ResolvedEngine) -> Step:
    # Some Dockerfiles copy .git into the image, so it must hold no token.
    options: dict[str, str | int | bool] = {"persist-credentials": False}
    if engine.submodules:
        options["submodules"] = "recursive"
    if engine.lfs:
        options["lfs"] = True
    if engine.history:
        options |= {"fetch-depth": 0, "filter": "blob:none"}
    if engine.checkout_token:
        (options["token"],) = secret(plan, token_variable(engine.checkout_token)).values()
    return Step(name="Check out", uses=actions.CHECKOUT, with_=options)


def _hosted_runner_setup(plan: Plan) -> list[Step]:
    """Returns the steps that give a GitHub-hosted runner `greenflag`, from the runner image."""
    steps = [Step(name="Use Docker's containerd image store", run=USE_CONTAINERD)]
    if isinstance(plan.registry, ArtifactRegistry):
        (provider,) = login(plan).values()
        options: dict[str, str | bool] = {
            "workload_identity_provider": provider,
            "service_account": plan.service_accounts["build"],
            "token_format": "access_token",
            "create_credentials_file": False,
            "export_environment_variables": False,
        }
        steps.append(Step(name="Sign in", id="google", uses=actions.GOOGLE_AUTH, with_=options))
        password = expression("steps.google.outputs.access_token")
    else:
        password = login(plan)[REGISTRY_PASSWORD]
    env = {
        "IMAGE": actions_variable(plan, RUNNER_IMAGE)[RUNNER_IMAGE],
        "USERNAME": literal(plan.registry.username),
        "PASSWORD": password,
    }
    return [*steps, Step(name="Get greenflag", env=env, run=INSTALL_FROM_RUNNER_IMAGE)]
