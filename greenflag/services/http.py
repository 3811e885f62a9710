"""The one HTTP policy: a deadline on every call, and bounded retries on 429 and 5xx."""

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

TIMEOUT = (10, 60)
RETRY = Retry(
    total=5,
    backoff_factor=0.5,
    backoff_jitter=0.2,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
    retry_after_max=60,
)


def session() -> requests.Session:
    """A session that retries. Pass `timeout=TIMEOUT` to each call."""
    result = requests.Session()
    for scheme in ("https://", "http://"):
        result.mount(scheme, HTTPAdapter(max_retries=RETRY))
    return result
