"""A Slack-compatible incoming webhook. Its URL is a secret, so no message here holds it."""

import html

import requests

from greenflag.clients import http
from greenflag.errors import RunnerFault

MAX_TEXT = 39_000
"""Slack cuts a message at 40,000 characters."""


def send(url: str, text: str) -> None:
    """Posts a message. It is not sent again after a failure that may have delivered it."""
    # Slack reads `<!channel>` as a mention even inside code, unless these three are escaped.
    body = {"text": html.escape(text, quote=False)[:MAX_TEXT], "unfurl_links": False}
    try:
        reply = http.session().post(url.strip(), json=body, timeout=http.TIMEOUT)
    except requests.RequestException as error:
        if fault := http.certificate_fault(error):
            raise RunnerFault(f"The webhook's certificate is not trusted: {fault}.") from None
        raise RunnerFault(f"The webhook did not answer ({type(error).__name__}).") from None
    if not reply.ok:
        raise RunnerFault(f"The webhook answered {reply.status_code} {reply.reason}.")
