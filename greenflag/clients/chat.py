"""Posts to a Slack-compatible incoming webhook. Its URL is a secret, so no error shows it."""

import html

from greenflag.clients import http

WEBHOOK = http.Service(name="the webhook", show="nothing")
MAX_TEXT = 39_000
"""Slack cuts a message at 40,000 characters."""


def send(url: str, text: str) -> None:
    """Posts a message. It is not sent again after a failure that may have delivered it."""
    # Slack reads `<!channel>` as a mention even inside code, unless these three are escaped.
    body = {"text": html.escape(text, quote=False)[:MAX_TEXT], "unfurl_links": False}
    WEBHOOK.send(http.session(), "POST", url.strip(), json=body)
