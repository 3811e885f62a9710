"""One line of the doctor's report."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    """Unless all is well: the cause, then the remedy."""


def ok(subject: str, message: str) -> Finding:
    return Finding("ok", subject, message)


def warning(subject: str, message: str) -> Finding:
    return Finding("warning", subject, message)


def problem(subject: str, message: str) -> Finding:
    return Finding("problem", subject, message)
