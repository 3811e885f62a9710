"""GitHub's REST API, with a token or as an App."""

import re
import time
from collections.abc import Iterator
from typing import Any

import requests

from greenflag.clients import http
from greenflag.errors import RunnerFault

API_URL = "https://api.github.com"
MAX_PAGES = 100
IDEMPOTENT_POSTS = re.compile(
    r"/app/installations/[^/]+/access_tokens|/repos/[^/]+/[^/]+/statuses/[^/]+"
)
"""A spare token expires unused, and a status replaces its twin. No other POST is repeated."""
MAY_HAVE_ACTED = " GitHub may have acted on the request: look there before you repeat it."


class GitHubError(RunnerFault):
    """GitHub refused a call, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


class GitHub:
    def __init__(self, token: str, api_url: str = API_URL) -> None:
        self.api_url = api_url.rstrip("/")
        self._token = token.strip()
        self._session = http.session()
        self._idempotent_session = http.session(idempotent=True)

    @classmethod
    def as_app(cls, app_id: int | str, private_key: str, api_url: str = API_URL) -> "GitHub":
        """Valid for nine minutes, and only for the routes under /app."""
        import jwt  # Its cryptography import would slow down every job step.

        now = int(time.time())
        claims = {"iss": str(app_id), "iat": now - 60, "exp": now + 540}
        return cls(jwt.encode(claims, private_key, algorithm="RS256"), api_url)

    def as_installation(self, installation_id: int | str) -> "GitHub":
        """Valid for an hour."""
        reply = self.request("POST", f"/app/installations/{installation_id}/access_tokens")
        return GitHub(_decoded(reply)["token"], self.api_url)

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        return self._send(method, self.api_url + path, **options)

    def get(self, path: str, **query: Any) -> Any:
        return _decoded(self.request("GET", path, params=query))

    def read(self, path: str) -> Any:
        """None for a 404. `path` has no leading slash, as in the provider's own reads."""
        try:
            return self.get(f"/{path}")
        except GitHubError as error:
            if error.status == requests.codes.not_found:
                return None
            raise

    def pages(self, path: str, key: str | None = None, **query: Any) -> Iterator[Any]:
        """Every item of a paged list. `key` names the list in replies that wrap it."""
        reply = self.request("GET", path, params={"per_page": 100, **query})
        for _ in range(MAX_PAGES):
            yield from _decoded(reply)[key] if key else _decoded(reply)
            if "next" not in reply.links:
                return
            reply = self._send("GET", reply.links["next"]["url"])
        raise GitHubError(f"GitHub lists more than {MAX_PAGES} pages for {path}", None)

    def _send(self, method: str, url: str, **options: Any) -> requests.Response:
        once = method == "POST" and not IDEMPOTENT_POSTS.fullmatch(url.removeprefix(self.api_url))
        session = self._session if once else self._idempotent_session
        caution = MAY_HAVE_ACTED if once else ""
        try:
            reply = session.request(
                method, url, headers=self._headers(), timeout=http.TIMEOUT, **options
            )
        except requests.RequestException as error:
            if fault := http.certificate_fault(error):
                message = f"The certificate of {self.api_url} is not trusted: {fault}."
            else:
                message = f"GitHub did not answer {method} {url}: {error}{caution}"
            raise GitHubError(message, None) from error
        if not reply.ok:
            message = f"GitHub answered {reply.status_code} to {method} {url}: {reply.text[:300]}"
            if reply.status_code >= requests.codes.internal_server_error:
                message += caution
            raise GitHubError(message, reply.status_code)
        return reply

    def _headers(self) -> dict[str, str]:
        # requests would refuse such a token too, with an error that quotes it.
        if not (self._token.isascii() and self._token.isprintable()):
            raise GitHubError("The GitHub token holds a line break or other odd characters.", None)
        return {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self._token}",
            "X-GitHub-Api-Version": "2022-11-28",
        }


def _decoded(reply: requests.Response) -> Any:
    try:
        return reply.json()
    except requests.JSONDecodeError as error:
        raise GitHubError(f"The answer from {reply.url} is not JSON.", None) from error
