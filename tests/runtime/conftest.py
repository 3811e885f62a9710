import json
import re

import pytest
from pytest_httpserver import HTTPServer
from werkzeug import Response

from greenflag.clients import http
from tests.support.docker import *  # noqa: F403
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.releases import Pipeline


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    quick = http.RETRY.new(backoff_factor=0, backoff_jitter=0)
    monkeypatch.setattr(http, "RETRY", quick)


@pytest.fixture
def pipeline_with(tmp_path, registry, httpserver):
    httpserver.expect_request("/hook/secret-path", method="POST").respond_with_data("ok")
    httpserver.expect_request(
        re.compile("/repos/acme/tiny/statuses/[0-9a-f]{40}$"),
        method="POST",
        headers={"Authorization": "Bearer job-token"},
    ).respond_with_json({}, status=201)
    made = []

    def about_the_branch(request):
        body = made[0].branch.answer(request.path, request.args)
        return Response(json.dumps(body), 404 if body is None else 200)

    def make(**checks):
        made.append(Pipeline(tmp_path, registry, httpserver, **checks))
        return made[-1]

    httpserver.expect_request(
        re.compile("/repos/acme/tiny/(commits$|compare/)"),
        method="GET",
        headers={"Authorization": "Bearer job-token"},
    ).respond_with_handler(about_the_branch)
    yield make
    registry.faults.clear()


@pytest.fixture
def pipeline(pipeline_with):
    return pipeline_with()


@pytest.fixture
def quick(tmp_path, monkeypatch):
    """A pipeline in memory, with the check `small` on push and `large` at night."""
    return MemoryPipeline(tmp_path, monkeypatch, small={}, large={"nightly": True})


@pytest.fixture
def local_server():
    """For the tests that need no root, and so no private network."""
    with HTTPServer("127.0.0.1") as server:
        yield server
