"""One line of the doctor's report."""

from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    """Unless all is well: the cause, then the remedy."""


def ok(subject: str, message: str) -> Diagnosis:
    return Diagnosis("ok", subject, message)


def warning(subject: str, message: str) -> Diagnosis:
    return Diagnosis("warning", subject, message)


def problem(subject: str, message: str) -> Diagnosis:
    return Diagnosis("problem", subject, message)
