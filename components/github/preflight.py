"""Reads GitHub through the provider, so with the same credential that will write to it."""

import json
from http import HTTPStatus
from typing import Any

import pulumi
import pulumi_github as github

from greenflag.preflight import Findings, inspect
from greenflag.services.github import GitHubError
from greenflag.settings.problems import SettingsError
from greenflag.settings.stack import Settings


def preflight(settings: Settings) -> Findings:
    """Gives the repositories' ids. Call it before any resource: it raises SettingsError."""
    found = inspect(settings, read)
    if found.problems:
        raise SettingsError(found.problems)
    for key, message in found.warnings:
        pulumi.warn(f"{key}: {message}")
    return found


def read(path: str) -> Any:
    try:
        reply = github.get_rest_api(endpoint=path)
    except Exception as error:  # The SDK has no narrower type for a failed invoke.
        raise GitHubError(" ".join(str(error).split()), None) from error
    return None if reply.code == HTTPStatus.NOT_FOUND else json.loads(reply.body)
