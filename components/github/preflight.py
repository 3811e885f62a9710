"""Reads GitHub through the provider, so with the same credential that will write to it."""

import json
from collections.abc import Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

import pulumi
import pulumi_github as github

from greenflag.clients.github import GitHubError
from greenflag.settings.problems import SettingsError
from greenflag.settings.stack import Settings
from greenflag.stack.validation.preflight import PreflightResult, inspect


def preflight(settings: Settings, opts: pulumi.ResourceOptions | None = None) -> PreflightResult:
    """Gives the repositories' ids. Call it before any resource: it raises SettingsError.

    `opts` are those of the component that will write, and decide which provider is asked.
    """
    found = inspect(settings, partial(read, opts=_invoke_options(opts or pulumi.ResourceOptions())))
    if found.problems:
        raise SettingsError(found.problems)
    for key, message in found.warnings:
        pulumi.warn(f"{key}: {message}")
    return found


def read(path: str, opts: pulumi.InvokeOptions) -> Any:
    try:
        reply = github.get_rest_api(endpoint=path, opts=opts)
    except Exception as error:  # The SDK has no narrower type for a failed invoke.
        raise GitHubError(" ".join(str(error).split()), None) from error
    if reply.code is None:
        raise GitHubError("the provider's settings are not known until other resources exist", None)
    return None if reply.code == HTTPStatus.NOT_FOUND else json.loads(reply.body)


def _invoke_options(opts: pulumi.ResourceOptions) -> pulumi.InvokeOptions:
    """Picks the provider as a component's children would: its own, or else its parent's."""
    given = opts.providers or ()
    providers = [*(given.values() if isinstance(given, Mapping) else given), opts.provider]
    own = next((each for each in providers if each and each.package == "github"), None)
    return pulumi.InvokeOptions(provider=own, parent=opts.parent)
