"""The one HTTP policy: a deadline on every call, bounded retries, and no cookies.

A POST may start a workflow run or send a message, so it is sent again only when the server surely
did not act on it: no connection was made, or the answer was 429. A client whose POSTs are harmless
to repeat asks for `session(idempotent=True)`.
"""

import ssl
from http.cookiejar import DefaultCookiePolicy
from typing import Any, Self

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import SSLError
from urllib3.util import Retry

TIMEOUT = (10, 60)


class _Retry(Retry):
    """urllib3's retries, corrected for 429, for TLS errors and for bad certificates."""

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        if status_code == requests.codes.too_many_requests:
            return True
        return super().is_retry(method, status_code, has_retry_after)

    def increment(
        self,
        method: str | None = None,
        url: str | None = None,
        response: BaseHTTPResponse | None = None,
        error: Exception | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        if error and _certificate_error(error):
            raise error
        # urllib3 repeats any method after a TLS or proxy error, even one that cut off the answer.
        may_have_arrived = error and not self._is_connection_error(error)
        if error and may_have_arrived and not self._is_method_retryable(method or ""):
            raise error
        return super().increment(method, url, response, error, *args, **kwargs)


RETRY = _Retry(
    total=5,
    backoff_factor=0.5,
    backoff_jitter=0.2,
    status_forcelist=(429, 500, 502, 503, 504),
    # Every PATCH that greenflag sends sets fields to fixed values.
    allowed_methods=Retry.DEFAULT_ALLOWED_METHODS | {"PATCH"},
    raise_on_status=False,
    retry_after_max=60,
)


def session(*, idempotent: bool = False) -> requests.Session:
    """A session that retries. Pass `timeout=TIMEOUT` to each call.

    `idempotent` says that its POSTs are safe to repeat, so they are retried like any other call.
    """
    retry = RETRY.new(allowed_methods=None) if idempotent else RETRY
    result = requests.Session()
    # Harbor takes a client that returns its cookie for a browser, and refuses its writes.
    result.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    for scheme in ("https://", "http://"):
        result.mount(scheme, HTTPAdapter(max_retries=retry))
    return result


def certificate_fault(error: requests.RequestException) -> str | None:
    """Why the server's certificate was refused, if that is what `error` reports."""
    refusal = _certificate_error(error.args[0]) if error.args else None
    return refusal.verify_message.rstrip(".") if refusal else None


def _certificate_error(error: object) -> ssl.SSLCertVerificationError | None:
    cause = error.args[0] if isinstance(error, SSLError) and error.args else None
    return cause if isinstance(cause, ssl.SSLCertVerificationError) else None
