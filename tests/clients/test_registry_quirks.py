"""The registry client and the doctor's trial, on a real registry with other registries' habits."""

import json
import os
import socket
import ssl
from contextlib import contextmanager

import pytest
import requests
import trustme
from aiohttp import web

import lab.registry
from greenflag.clients import http
from greenflag.clients.registry import Image, RegistryClient, RegistryError
from greenflag.commands.doctor import registry as doctor
from tests.support.docker import *  # noqa: F403
from tests.support.releases import client, push_image
from tests.support.stacks import stack_settings

pytestmark = pytest.mark.lab


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(http, "RETRY", http.RETRY.new(backoff_factor=0, backoff_jitter=0))


@pytest.fixture
def front(box, registry):
    """Starts another front of the same registry, which may refuse requests or edit answers."""

    @contextmanager
    def start(refuse=lambda request: None, edit=lambda headers: None, **where):
        @web.middleware
        async def guard(request, handler):
            if status := refuse(request):
                await request.release()
                return web.Response(status=status)
            return await handler(request)

        async def prepare(request, response):
            edit(response.headers)

        started = lab.registry.Registry(box.path("/run/registry.sock"))
        started.app.middlewares.append(guard)
        started.app.on_response_prepare.append(prepare)
        with started.serving(**where):
            yield started

    return start


@pytest.fixture
def tls(monkeypatch):
    """A trusted certificate for `registry.test`, a name that leads to this test's own front."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("registry.test", "127.0.0.1").configure_cert(context)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    monkeypatch.setenv("no_proxy", "*")
    with authority.cert_pem.tempfile() as bundle:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
        yield context


def assert_can_release(served, host):
    api, layer = RegistryClient(host, lambda: (served.username, served.password)), os.urandom(100)
    source, target = Image(f"{host}/a/candidates", "built"), Image(f"{host}/a/shipped", "v1")
    digest = push_image(api, source, [layer], {})
    api.copy(source, target)
    assert (api.digest(target), api.read(target)) == (digest, layer)


def test_harbors_session_cookie_is_not_returned(front):
    def csrf(request):
        return 403 if "sid" in request.cookies and request.method not in ("GET", "HEAD") else None

    with front(csrf, lambda headers: headers.add("Set-Cookie", "sid=1; Path=/")) as harbor:
        with requests.Session() as browser:
            browser.get(f"{harbor.url}/v2/")
            assert browser.post(f"{harbor.url}/v2/a/blobs/uploads/").status_code == 403
        assert_can_release(harbor, harbor.address)


@pytest.mark.parametrize(
    ("host", "location"),
    [
        ("registry.test:443", "https://registry.test/"),
        ("registry.test", "https://registry.test:443/"),
        ("registry.test", "https://Registry.Test/"),
        ("registry.test", "http://registry.test/"),
    ],
)
def test_an_upload_is_signed_however_its_location_spells_the_host(front, tls, host, location):
    def respell(headers):
        if "Location" in headers:
            headers["Location"] = location + headers["Location"].split("/", 3)[3]

    with front(edit=respell, port=443, tls=tls) as served:
        assert_can_release(served, host)


def test_the_login_does_not_go_to_another_port(front, httpserver):
    httpserver.expect_request("/storage", method="PUT").respond_with_data("", 400)

    def elsewhere(headers):
        headers["Location"] = httpserver.url_for("/storage")

    with front(edit=elsewhere) as served, pytest.raises(RegistryError, match="400 to PUT"):
        client(served).write(Image(f"{served.address}/a", "v1"), "application/json", b"{}")
    assert ["Authorization" in request.headers for request, _ in httpserver.log] == [False]


@pytest.mark.parametrize("status", [400, 401, 403, 404, 405, 500])
def test_a_refused_mount_falls_back_to_an_upload(front, status):
    with front(lambda request: "mount" in request.query and status) as served:
        assert_can_release(served, served.address)


def test_a_refused_token_for_two_repositories_falls_back_to_an_upload(front):
    with front(lambda request: len(request.query.getall("scope", ())) > 1 and 403) as served:
        assert_can_release(served, served.address)


def trial(served, path, password=lab.registry.Registry.password, host=None, read_only=False):
    given = {"url": f"{host or served.address}/{path}", "username": served.username}
    settings = stack_settings("namespace", registry=given)
    (diagnosis,) = doctor.check_registry(
        settings, {"greenflag:registryPassword": password}, read_only
    )
    return f"{diagnosis.level} {diagnosis.message}"


def test_the_doctors_trial_tags_nothing_and_deletes_what_it_wrote(front):
    with front() as served:
        for _ in range(2):
            assert trial(served, "clean") == "ok took a write and a copy, and gave both back"
        names = [f"clean/gf-namespace-support/{name}" for name in ("doctor", "doctor-copy")]
        allowed = ("/v2/", "/token", *(f"/v2/{name}/" for name in names))
        paths = [line.split()[1] for line in served.requests]
        assert all(path in allowed or path.startswith(allowed[2:]) for path in paths)
        (digest,) = {path.rpartition("/")[2] for path in paths if "/manifests/" in path}
        for name in names:
            image = Image(f"{served.address}/{name}", digest)
            assert (client(served).digest(image), client(served).tags(image)) == (None, [])


def test_the_doctor_names_what_it_could_not_delete_and_adds_nothing_next_time(front):
    with front(lambda request: request.method == "DELETE" and 405) as served:
        first = trial(served, "kept")
        assert first.startswith("ok ")
        assert "doctor@sha256:" in first
        assert "doctor-copy@sha256:" in first
        assert trial(served, "kept") == first


@pytest.mark.parametrize(
    ("status", "pattern", "level", "expected"),
    [
        (403, "POST", "problem", "the account's permissions"),
        (400, "PUT .*/manifests/", "problem", "must accept OCI artifacts"),
        (403, "PUT .*-copy/manifests/", "problem", "failed while copying"),
        (404, "GET .*-copy/blobs/", "problem", "failed while reading back"),
        (404, "POST", "warning", "could not be finished"),
        (503, "", "problem", "this machine can reach it"),
    ],
)
def test_each_failure_of_the_doctors_trial_has_its_remedy(front, status, pattern, level, expected):
    with front() as served:
        served.fail(status, pattern=pattern)
        diagnosis = trial(served, f"failing-{status}-{level}")
    assert diagnosis.startswith(level)
    assert expected in diagnosis


def test_the_doctor_names_a_wrong_password_without_quoting_it(front):
    with front() as served:
        diagnosis = trial(served, "login", password="hunter22")
    assert "Check its username and greenflag:registryPassword" in diagnosis
    assert "hunter22" not in diagnosis


def test_the_doctor_names_a_private_certificate_authority(front, tls, monkeypatch):
    with front(port=443, tls=tls) as served:
        assert trial(served, "tls", host="registry.test:443").startswith("ok ")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())
        diagnosis = trial(served, "tls", host="registry.test:443")
    assert diagnosis.startswith("problem The certificate of the registry registry.test:443 is not")


@pytest.mark.parametrize("options", [{"password": ""}, {"read_only": True}])
def test_the_doctor_says_when_it_tried_no_write(front, options):
    with front() as served:
        assert trial(served, "untried", **options).startswith("warning no write was tried")
    assert not served.requests


@pytest.mark.parametrize("token", [[], {}, {"token": None}])
def test_a_token_service_that_gives_no_token_is_named(httpserver, token):
    challenge = {"WWW-Authenticate": f'Bearer realm="{httpserver.url_for("/token")}"'}
    httpserver.expect_request("/v2/").respond_with_data("", 401, challenge)
    httpserver.expect_request("/token").respond_with_data(json.dumps(token))
    host = f"127.0.0.1:{httpserver.port}"
    with pytest.raises(RegistryError, match="gave no token"):
        RegistryClient(host, lambda: None).tags(Image(f"{host}/a"))
