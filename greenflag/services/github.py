"""GitHub's REST API, with a token or as an App."""

import time
from collections.abc import Iterator
from typing import Any

import requests

from greenflag.errors import RunnerFault
from greenflag.services import http

API_URL = "https://api.github.com"
MAX_PAGES = 100


class GitHubError(RunnerFault):
    """GitHub refused a call, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


class GitHub:
    def __init__(self, token: str, api_url: str = API_URL) -> None:
        self.api_url = api_url.rstrip("/")
        self._session = http.session()
        self._session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "Authorization": f"Bearer {token}",
                "X-GitHub-Api-Version": "2022-11-28",
            }
        )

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
        return GitHub(reply.json()["token"], self.api_url)

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        return self._send(method, self.api_url + path, **options)

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, params=query).json()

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
            yield from reply.json()[key] if key else reply.json()
            if "next" not in reply.links:
                return
            reply = self._send("GET", reply.links["next"]["url"])
        raise GitHubError(f"GitHub lists more than {MAX_PAGES} pages for {path}", None)

    def _send(self, method: str, url: str, **options: Any) -> requests.Response:
        try:
            reply = self._session.request(method, url, timeout=http.TIMEOUT, **options)
        except requests.RequestException as error:
            raise GitHubError(f"GitHub did not answer {method} {url}: {error}", None) from error
        if not reply.ok:
            raise GitHubError(
                f"GitHub answered {reply.status_code} to {method} {url}: {reply.text[:300]}",
                reply.status_code,
            )
        return reply
