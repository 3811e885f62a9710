"""Authenticated calls to an OCI registry: its challenges, its tokens and its errors."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.auth import AuthBase, HTTPBasicAuth
from requests.utils import parse_dict_header

from greenflag.clients import http
from greenflag.errors import RunnerFault

Login = Callable[[], tuple[str, str] | None]
"""Gives the user and password that are valid now, or None for anonymous access."""


class RegistryError(RunnerFault):
    """The registry refused a call, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_outage(self) -> bool:
        return self.status is None or self.status == 429 or self.status >= 500


class CertificateError(RegistryError):
    """The registry's TLS certificate is not trusted. Trying again does not help."""


def host_spellings(host: str) -> tuple[str, str]:
    """The host without its default port and with it, or twice as it is if it has another port."""
    default = ":80" if _is_local(host) else ":443"
    short = host.lower().removesuffix(default)
    return short, short if re.search(r":\d+$", short) else short + default


def _is_local(host: str) -> bool:
    """Docker's rule: only a registry on this machine is spoken to without TLS."""
    return re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", host) is not None


class _Bearer(AuthBase):
    def __init__(self, token: str) -> None:
        self.token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request


class RegistrySession:
    def __init__(self, host: str, login: Login) -> None:
        self._scheme = "http" if _is_local(host) else "https"
        self._host = host
        self._login = login
        # The only POST starts an upload, and the registry discards one that is never finished.
        self._session = http.session(idempotent=True)
        self._auth: dict[tuple[str, ...], AuthBase | None] = {}

    def request(
        self, method: str, path: str, scopes: tuple[str, ...], **options: Any
    ) -> requests.Response:
        """`path` is relative to /v2/, or a location that the registry gave."""
        if scopes not in self._auth:
            self._auth[scopes] = self._answer(self._challenge, scopes) if self._challenge else None
        reply = self._send(self._session, method, path, self._auth[scopes], **options)
        if reply.status_code == 401:  # The token has expired, or only some routes want one.
            self._auth[scopes] = self._answer(reply.headers.get("WWW-Authenticate", ""), scopes)
            reply = self._send(self._session, method, path, self._auth[scopes], **options)
        return self._checked(reply)

    def put_once(self, path: str, scopes: tuple[str, ...], **options: Any) -> None:
        """For a body that cannot be sent twice. It must follow a call with the same scopes."""
        with requests.Session() as session:
            self._checked(self._send(session, "PUT", path, self._auth[scopes], **options))

    @cached_property
    def _challenge(self) -> str:
        """Asked first, as Docker does: to a stranger, a private image may look like none."""
        reply = self._send(self._session, "GET", "", None)
        if reply.status_code != 401 and not reply.ok:
            # With no status, so that a 404 here is not taken for a missing image.
            raise RegistryError(f"The registry {self._host} answered {reply.status_code} to /v2/")
        return reply.headers.get("WWW-Authenticate", "")

    def _answer(self, challenge: str, scopes: tuple[str, ...]) -> AuthBase | None:
        login = self._login()
        basic = HTTPBasicAuth(login[0].encode(), login[1].encode()) if login else None
        scheme, _, rest = challenge.partition(" ")
        if scheme.lower() != "bearer":
            return basic
        fields = parse_dict_header(rest)  # type: ignore[no-untyped-call]
        query = {"service": fields.get("service"), "scope": scopes}
        try:
            reply = self._session.get(
                str(fields.get("realm")), params=query, auth=basic, timeout=http.TIMEOUT
            )
            body = self._checked(reply).json()
        except requests.RequestException as error:
            raise self._unreachable("gave no token", error) from error
        token = isinstance(body, dict) and (body.get("token") or body.get("access_token"))
        if not token:
            raise RegistryError(f"The registry {self._host} gave no token in its answer")
        return _Bearer(token)

    def _send(
        self,
        session: requests.Session,
        method: str,
        path: str,
        auth: AuthBase | None,
        **options: Any,
    ) -> requests.Response:
        url = urlsplit(urljoin(f"{self._scheme}://{self._host}/v2/", path))
        if url.netloc.lower() in host_spellings(self._host):
            # Behind a proxy that ends TLS, a registry may give locations with `http`.
            url = url._replace(scheme=self._scheme)
        else:
            auth = None  # Uploads may go to a storage service, which must not get the login.
        try:
            return session.request(method, url.geturl(), auth=auth, timeout=http.TIMEOUT, **options)
        except requests.RequestException as error:
            raise self._unreachable("did not answer", error) from error

    def _unreachable(self, what: str, error: requests.RequestException) -> RegistryError:
        if fault := http.certificate_fault(error):
            return CertificateError(
                f"The certificate of the registry {self._host} is not trusted: {fault}. "
                "Jobs need a valid one from a public certificate authority."
            )
        return RegistryError(f"The registry {self._host} {what}: {error}")

    def _checked(self, reply: requests.Response) -> requests.Response:
        if not reply.ok:
            raise RegistryError(
                f"The registry {self._host} answered {reply.status_code} to "
                f"{reply.request.method} {urlsplit(reply.url).path}: {reply.text[:300].strip()}",
                reply.status_code,
            )
        return reply
