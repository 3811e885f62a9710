"""Compares the limits, prices and waivers of a change with those that are deployed."""

from collections.abc import Iterator

from greenflag.settings.policy_config import PolicyConfig
from greenflag.settings.waivers import Waiver
from greenflag.stack.fleet.capacity import usage
from greenflag.stack.fleet.cost import usd


def gpu_limits(policy_config: PolicyConfig) -> dict[str, int | None]:
    """The GPU limits by label: a model, or a model with its region or capacity type."""
    return {row.label: row.limit for row in usage((), policy_config.limits.all_quotas)}


def raised_limits(old: PolicyConfig, new: PolicyConfig) -> Iterator[str]:
    """Yields a line for each raised limit, changed price and new or wider waiver."""
    was, now = gpu_limits(old), gpu_limits(new)
    for label in sorted({*was, *now}):
        is_quota = " " in label  # Such as `b200 (spot)`. A missing quota means no extra limit.
        if label not in was and not is_quota:
            yield f"{label} GPUs: newly allowed, up to {now[label]}"
        elif label not in now and is_quota:
            yield f"{label} GPUs: the limit of {was[label]} is removed"
        elif label in was and (now.get(label) or 0) > (was[label] or 0):
            yield f"{label} GPUs: {was[label]} → {now[label]}"
    old_usd, new_usd = old.limits.monthly_usd, new.limits.monthly_usd
    if old_usd is not None and (new_usd is None or new_usd > old_usd):
        yield f"monthly ceiling: {usd(old_usd)} → {'none' if new_usd is None else usd(new_usd)}"
    if old.prices != new.prices:
        yield f"prices: {_prices(old)} → {_prices(new)}"
    for waiver in new.waivers:
        if not any(_covers(each, waiver) for each in old.waivers):
            yield _describe(waiver)


def _covers(old: Waiver, new: Waiver) -> bool:
    """Whether the old waiver already allows all that the new one does."""
    is_same = (old.rule, old.resource) == (new.rule, new.resource)
    return is_same and old.until >= new.until and old.ceiling >= new.ceiling


def _describe(waiver: Waiver) -> str:
    ceiling = ""
    if waiver.max_gpus is not None:
        ceiling += f", up to {waiver.max_gpus} GPUs,"
    if waiver.max_monthly_usd is not None:
        ceiling += f", up to {usd(waiver.max_monthly_usd)} a month,"
    # The resource comes after the ceiling, since a long line is cut at its end.
    return (
        f"waives {waiver.rule}{ceiling} until {waiver.until} for {waiver.resource}: {waiver.reason}"
    )


def _prices(policy_config: PolicyConfig) -> str:
    return policy_config.prices.model_dump_json(exclude_defaults=True).replace("{}", "list prices")
