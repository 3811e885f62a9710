"""Keeps private things out of what a check stores and prints for every reader of releases."""

import re
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from greenflag.runtime.checks.measurement import Conditions, StoredModel
from greenflag.runtime.checks.verdict import Verdict
from greenflag.settings.secret_scan import mask_spans, mask_words, secrets_in

if TYPE_CHECKING:
    from greenflag.runtime.releases.records import CheckRecord

R = TypeVar("R", bound=StoredModel)

NO_USAGE_REPORTS = {"DO_NOT_TRACK": "1"}
"""vLLM, TensorRT-LLM and huggingface_hub all honour it. vLLM's report holds the fork's commit."""
PIECE = 10
"""Any piece of a secret of this length is hidden, since quotations are cut, wrapped and escaped."""


class Redactor:
    """Hides known secrets in a server's own words."""

    def __init__(self, secrets: Iterable[str]) -> None:
        values = [value for value in secrets if value]
        # A password inside a URL or JSON can also be printed by itself.
        values += secrets_in(values)
        self._short = [value for value in values if len(value) < PIECE]
        self._pieces = {
            value[start : start + PIECE]
            for value in values
            for start in range(len(value) - PIECE + 1)
        }

    def __call__(self, text: str) -> str:
        spans = [
            match.span() for value in self._short for match in re.finditer(re.escape(value), text)
        ]
        if self._pieces:
            starts = (at for at in range(len(text)) if text[at : at + PIECE] in self._pieces)
            spans += [(start, start + PIECE) for start in starts]
        return mask_spans(text, spans)


def redact_verdict(verdict: Verdict, redact: Redactor) -> Verdict:
    """Hides secrets wherever a verdict quotes a server's log or replies."""
    findings = (_with(each, detail=redact(each.detail)) for each in verdict.findings)
    outputs = (
        _with(each, expected=redact(each.expected), output=redact(each.output))
        for each in verdict.wrong_outputs
    )
    notes = tuple(map(redact, verdict.notes))
    return _with(verdict, findings=tuple(findings), wrong_outputs=tuple(outputs), notes=notes)


def without_secrets(checked: "CheckRecord") -> "CheckRecord":
    """Cleans a result from the time when settings could hold secrets in plain text."""
    verdict, command = checked.verdict, checked.run_command
    flags = verdict.subject.conditions.flags
    if not (secrets := secrets_in(flags)):
        return checked
    for word, masked in zip(flags, mask_words(flags), strict=True):
        for prefix in ("", "--env=", "--entrypoint="):
            command = _replace_word(command, prefix + word, prefix + masked)
    verdict = _with(
        redact_verdict(verdict, Redactor(secrets)),
        subject=_with(verdict.subject, conditions=_masked(verdict.subject.conditions)),
        measurements=tuple(
            _with(each, conditions=_masked(each.conditions)) for each in verdict.measurements
        ),
    )
    return _with(checked, verdict=verdict, run_command=command)


def without_usage_reports(run_command: str) -> str:
    """Adds the opt-out to a command that was stored without one."""
    for name, value in NO_USAGE_REPORTS.items():
        if f"--env={name}=" not in run_command:
            run_command = run_command.replace("docker run ", f"docker run --env={name}={value} ", 1)
    return run_command


def _masked(conditions: Conditions) -> Conditions:
    return _with(conditions, flags=mask_words(conditions.flags))


def _replace_word(command: str, old: str, new: str) -> str:
    return re.sub(
        rf"(?<!\S){re.escape(shlex.quote(old))}(?!\S)", lambda _: shlex.quote(new), command
    )


def _with(record: R, **changes: object) -> R:
    return record.model_copy(update=changes)
