"""From a stack's settings to the plan of one engine."""

import json
from typing import get_args

from greenflag.contract.plan import BuildPlan, CheckPlan, Plan, ServePlan
from greenflag.names import Identity
from greenflag.settings import presets
from greenflag.settings.checks import Check
from greenflag.settings.engines import Engine
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.footprint import gpu_hour_usd

JIT_CACHES = {
    "CUDA_CACHE_PATH": "{cache}/cuda",
    "TRITON_CACHE_DIR": "{cache}/triton",
    "TORCHINDUCTOR_CACHE_DIR": "{cache}/inductor",
    "FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED": "1",
    "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR": "{cache}/flash-attention",
    "QUACK_CACHE_DIR": "{cache}/quack",
}
"""Compilers that any engine may use."""


def plan_of(settings: Settings, name: str) -> Plan:
    engine = presets.resolve(settings.engines[name])
    accounts = {
        identity: settings.account_email(settings.names.service_account(name, identity))
        for identity in get_args(Identity)
    }
    return Plan(
        stack=settings.name,
        engine=name,
        repository=f"{settings.owner}/{settings.repository_name(engine.repository)}",
        release_branch=engine.release_branch,
        registry_url=settings.registry_url,
        registry_username=settings.registry.username if settings.registry else None,
        service_accounts={} if settings.registry else accounts,
        build=_build(engine),
        serve=ServePlan(
            command=engine.serve.command or (),
            health=engine.serve.health,
            env=JIT_CACHES | engine.serve.env,
        ),
        checks={key: _check(settings, check) for key, check in engine.named_checks.items()},
    )


def plan_text(plan: Plan) -> str:
    """JSON with a line for each value, so that diffs are short, and with no expression in it."""
    values = {"version": plan.version, **plan.model_dump(mode="json", exclude_defaults=True)}
    return json.dumps(values, indent=1).replace("${{", r"\u0024{{") + "\n"


def _build(engine: Engine) -> BuildPlan:
    waived: dict[str, dict[str, str]] = {"libraries": {}} if engine.public_kernels else {}
    return BuildPlan(
        dockerfile=engine.dockerfile,
        target=engine.target,
        extra_stages=engine.extra_stages,
        args=dict(sorted(engine.build_args.items())),
        secrets=dict(sorted(engine.build_secrets.items())),
        base_image_arg=engine.base_image.arg if engine.base_image else None,
        compile_memory_gb=engine.compile_memory_gb,
        packages=engine.packages,
        unproven=engine.unproven,
        ships_all_files=engine.ships_all_files,
        kernels=engine.kernels.model_copy(update=waived),
    )


def _check(settings: Settings, check: Check) -> CheckPlan:
    pool = settings.pool_of(check.runner)
    return CheckPlan(
        settings=check,
        gpu=pool.gpu,
        gpus=settings.runners[check.runner].gpus,
        sharing=pool.sharing.strategy if pool.sharing else None,
        usd_per_gpu_hour=round(gpu_hour_usd(settings, check.runner), 2),
    )
