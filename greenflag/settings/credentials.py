"""Credentials that can be told by their shape, or by the name that they stand under."""

import re

SHAPES = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?",
    "a GitHub token": r"gh[pousr]_[\w.-]{30,}|github_pat_\w{30,}",
    "a model hub token": r"hf_[A-Za-z]{30,}",
    "a Google access token": r"ya29\.[\w.-]{30,}",
    "an AWS access key": r"AKIA[A-Z0-9]{16}",
    "an NVIDIA API key": r"nvapi-[\w-]{30,}",
    "a Slack token or webhook": r"xox[abprs]-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
}
ANY_SHAPE = re.compile("|".join(f"({shape})" for shape in SHAPES.values()))
SECRET_NAME = re.compile(
    r"(^|[_.-])(token|password|(private|api|access)[_-]?key|client[_-]?secret)$", re.IGNORECASE
)
NO_SECRET = re.compile(r"true|false|none|\d{0,4}|/.*|\$[({].*", re.IGNORECASE)
"""A switch, a path or a reference."""


def is_named_secret(name: object, value: object) -> bool:
    return (
        isinstance(value, str)
        and bool(SECRET_NAME.search(str(name)))
        and not NO_SECRET.fullmatch(value)
    )


def find_credential(text: str) -> str | None:
    """What kind of credential `text` holds."""
    match = ANY_SHAPE.search(text)
    return list(SHAPES)[match.lastindex - 1] if match and match.lastindex else None
