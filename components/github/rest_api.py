"""Reads GitHub's REST API through the provider, so with the credential that will write to it."""

import json
from http import HTTPStatus
from typing import Any

import pulumi
import pulumi_github as github

from greenflag.clients.github import GitHubError


def read(path: str, opts: pulumi.InvokeOptions) -> Any:
    """Returns the decoded answer to a GET, or None for a 404. It blocks."""
    try:
        reply = github.get_rest_api(endpoint=path, opts=opts)
    except Exception as error:  # The SDK has no narrower type for a failed invoke.
        raise GitHubError(" ".join(str(error).split()), None) from error
    if reply.code is None:
        raise GitHubError("the provider's settings are not known until other resources exist", None)
    return None if reply.code == HTTPStatus.NOT_FOUND else json.loads(reply.body)
