"""Turns on the project's APIs, and waits until they answer.

Google reports an API as enabled before it accepts calls, above all in a new project, and the
provider does not retry that refusal.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import pulumi
import pulumi_gcp as gcp
from tenacity import retry, retry_if_exception_message, stop_after_delay, wait_exponential

from greenflag.stack.fleet.gcp_requirements import APIS

T = TypeVar("T")

ACTIVATION_SECONDS = 300
NOT_ACTIVE_YET = r"(?s).*(API has not been used in|SERVICE_DISABLED)"


def enable_apis(name: str, parent: pulumi.Resource) -> list[pulumi.Resource]:
    return [
        gcp.projects.Service(
            f"{name}/{api.partition('.')[0]}",
            service=api,
            # Other stacks, and the released images, still need them.
            disable_on_destroy=False,
            opts=pulumi.ResourceOptions(parent=parent),
        )
        for api in APIS
    ]


def once_active(
    apis: list[pulumi.Resource], region: str, parent: pulumi.Resource
) -> pulumi.Output[list[pulumi.Resource]]:
    """Returns `apis` for a `depends_on`, which resolves when those that are used first answer."""

    def wait(_urns: object) -> list[pulumi.Resource]:
        if not pulumi.runtime.is_dry_run():
            _wait_for_answers(region, pulumi.InvokeOptions(parent=parent))
        return apis

    # A URN resolves when its resource has been created, and unlike an id is known in a preview.
    return pulumi.Output.all(*(api.urn for api in apis)).apply(wait)


def _wait_for_answers(region: str, opts: pulumi.InvokeOptions) -> None:
    """Makes one read from each API. The APIs not listed are first used minutes later."""
    reads: list[Callable[[], object]] = [
        partial(gcp.serviceaccount.get_s, opts=opts),
        partial(gcp.compute.get_regions, opts=opts),
        partial(gcp.artifactregistry.get_repositories, location=region, opts=opts),
        partial(gcp.container.get_engine_versions, location=region, opts=opts),
    ]
    # These reads only delay. A lasting refusal is reported by the resource that meets it.
    with suppress(Exception):
        for read in reads:
            when_active(read)


@retry(
    retry=retry_if_exception_message(match=NOT_ACTIVE_YET),
    wait=wait_exponential(max=15),
    stop=stop_after_delay(ACTIVATION_SECONDS),
    reraise=True,
)
def when_active(read: Callable[[], T]) -> T:
    """Calls `read`, and again while its API is enabled but does not answer yet."""
    return read()
