"""Plain-text helpers: untrusted text in a terminal or a job's log, and spelling suggestions."""

import difflib
import re
from collections.abc import Collection, Iterable

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORKFLOW_COMMAND = re.compile(r"(?<![^\r\n])[^\S\r\n]*:(?=:)|##(?=\[)")
"""GitHub's runner obeys a log line that starts with `::`, or that holds `##[` anywhere."""


def printable(text: str) -> str:
    """Replaces control characters, bidirectional overrides and surrogates with U+FFFD."""
    return _CONTROLS.sub("\ufffd", text)


def defuse(text: str) -> str:
    """Breaks each GitHub Actions workflow command in `text` by putting a space into it."""
    return _WORKFLOW_COMMAND.sub(r"\g<0> ", text)


def quoted(output: str) -> str:
    """Prefixes each line of another program's output with `| `, and defuses it for a job's log."""
    return defuse("\n".join(f"| {line}" for line in output.splitlines()))


def closest(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that `word` is probably a misspelling of, ignoring case."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:200].lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[close[0]] if close else None


def suggest(word: str, choices: Collection[str]) -> str:
    """Returns the sentence that ends an error about a word that is not among `choices`."""
    if meant := closest(word, choices):
        return f"Did you mean {meant}?"
    return f"Choose from: {', '.join(choices)}." if choices else "Add it first."
