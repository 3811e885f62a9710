"""Signs a step in to the registry, for as long as the step lasts.

Google's tokens last an hour and builds last longer. So Docker asks a credential helper, which
prints a file that a thread keeps fresh.
"""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from greenflag.clients.docker import Docker
from greenflag.clients.registry import RegistryClient
from greenflag.clients.registry_session import Login, host_spellings
from greenflag.contract.plan import IDENTITY_PROVIDER, REGISTRY_PASSWORD
from greenflag.errors import RunnerFault, UserError
from greenflag.names import Identity
from greenflag.runtime.steps.context import JobContext

REFRESH_SECONDS = 300
SPREAD_SECONDS = 300


@dataclass(frozen=True)
class RegistryAccess:
    docker: Docker
    registry: RegistryClient


@contextmanager
def signed_in(job: JobContext, identity: Identity) -> Iterator[RegistryAccess]:
    host = job.plan.registry_url.partition("/")[0]
    login = _job_login(job, identity)
    if login is None:
        yield RegistryAccess(Docker(job.env), own_registry(host))
        return
    with TemporaryDirectory(prefix="greenflag-login-") as name:
        folder, done = Path(name), Event()
        # A new engine's first build starts while its rights are still spreading.
        Retrying(
            retry=retry_if_exception_type(RunnerFault),
            stop=stop_after_delay(SPREAD_SECONDS if identity.endswith("build") else 0),
            wait=wait_exponential(max=20),
            before_sleep=lambda state: print(
                state.outcome and state.outcome.exception(), flush=True
            ),
            reraise=True,
        )(_store, folder, login)
        refresher = Thread(target=_keep_fresh, args=(folder, login, done))
        refresher.start()
        try:
            docker = Docker(_docker_environment(folder, host, job.env))
            yield RegistryAccess(docker, RegistryClient(host, partial(_stored, folder)))
        finally:
            done.set()
            refresher.join()


def own_registry(host: str) -> RegistryClient:
    """The registry, with the login that the user's own `docker` would use."""

    @cache
    def login() -> tuple[str, str] | None:
        from docker import auth, errors  # Only by hand, so that jobs do not pay for the import.

        try:
            config = auth.load_config()
            # Docker stores a login under the host as it was typed, with or without `:443`.
            entries = map(config.resolve_authconfig, dict.fromkeys([host, *host_spellings(host)]))
            entry: dict[str, str] = next(filter(None, entries), {})
        except errors.DockerException as error:
            raise UserError(f"Your Docker login for {host} cannot be read: {error}") from error
        found = {key.lower(): value for key, value in entry.items()}
        return (found["username"], found["password"]) if "password" in found else None

    return RegistryClient(host, login)


def _job_login(job: JobContext, identity: Identity) -> Login | None:
    plan, env = job.plan, job.env
    if plan.registry_username and env.get(REGISTRY_PASSWORD):
        account = (plan.registry_username, env[REGISTRY_PASSWORD])
        return lambda: account
    if plan.service_accounts and env.get(IDENTITY_PROVIDER):
        from greenflag.clients.google_auth import access_token

        email = plan.service_accounts[identity]
        return lambda: ("oauth2accesstoken", access_token(env[IDENTITY_PROVIDER], email, env))
    if job.event and (plan.registry_username or plan.service_accounts):
        missing = REGISTRY_PASSWORD if plan.registry_username else IDENTITY_PROVIDER
        raise UserError(f"{missing} is empty in this job. Run `pulumi up` to set it again.")
    return None


def _store(folder: Path, login: Login) -> None:
    user, secret = login() or ("", "")
    (folder / "next").write_text(json.dumps({"Username": user, "Secret": secret}))
    (folder / "next").replace(folder / "login")


def _stored(folder: Path) -> tuple[str, str]:
    login = json.loads((folder / "login").read_text())
    return login["Username"], login["Secret"]


def _keep_fresh(folder: Path, login: Login, done: Event) -> None:
    while not done.wait(REFRESH_SECONDS):
        try:
            _store(folder, login)
        except RunnerFault as error:
            print(f"The registry login was not renewed; the last one stays in use. {error}")


def _docker_environment(folder: Path, host: str, env: Mapping[str, str]) -> dict[str, str]:
    helper = folder / "docker-credential-greenflag"
    helper.write_text(f'#!/bin/sh\n[ "$1" = get ] && cat {shlex.quote(str(folder / "login"))}\n')
    helper.chmod(0o700)

    # Everything else in the user's configuration stays: plugins, builders, other logins.
    own = Path(env.get("DOCKER_CONFIG") or Path.home() / ".docker")
    config = {}
    for entry in own.glob("*"):
        if entry.name == "config.json":
            config = json.loads(entry.read_bytes() or "{}")
        else:
            (folder / entry.name).symlink_to(entry)
    for spelling in host_spellings(host):
        config.setdefault("credHelpers", {})[spelling] = "greenflag"
    (folder / "config.json").write_text(json.dumps(config))
    return {**env, "DOCKER_CONFIG": str(folder), "PATH": f"{env['PATH']}{os.pathsep}{folder}"}
