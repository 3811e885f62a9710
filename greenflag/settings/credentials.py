"""Credentials that can be told by their shape."""

import re

SHAPES = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?",
    "a GitHub token": r"gh[pousr]_\w{30,}|github_pat_\w{30,}",
    "a model hub token": r"hf_[A-Za-z]{30,}",
    "a Google access token": r"ya29\.[\w.-]{30,}",
    "an AWS access key": r"AKIA[A-Z0-9]{16}",
    "an NVIDIA API key": r"nvapi-[\w-]{30,}",
    "a Slack token or webhook": r"xox[abprs]-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
}
ANY_SHAPE = re.compile("|".join(f"({shape})" for shape in SHAPES.values()))


def find_credential(text: str) -> str | None:
    """What kind of credential `text` holds."""
    match = ANY_SHAPE.search(text)
    return list(SHAPES)[match.lastindex - 1] if match and match.lastindex else None
