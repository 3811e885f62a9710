"""Puts untrusted text into Markdown, so that it cannot format, link or mention anyone."""

import re
from collections.abc import Sequence

from greenflag.text import printable

MAX_CODE_SPAN = 300


def escape(text: str) -> str:
    """Returns `text` as one line of escaped inline text, which also fits a table cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]", r"\\\g<0>", _one_line(text))


def code_span(text: str) -> str:
    """Returns `text` as a code span of one line, cut after MAX_CODE_SPAN characters."""
    line = _one_line(text) or "-"
    if len(line) > MAX_CODE_SPAN:
        line = f"{line[:MAX_CODE_SPAN]}…"
    ticks = _delimiter(line, min_length=1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def code_block(text: str, language: str = "text", *, verbatim: bool = False) -> str:
    """Returns `text` in a fenced block that it cannot close.

    `verbatim` keeps control characters, for a command that must run unchanged when pasted.
    """
    fence = _delimiter(text, min_length=3)
    body = text if verbatim else printable(text)
    return f"{fence}{language}\n{body}\n{fence}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, numeric: bool = False) -> str:
    """Returns a table with escaped cells. `numeric` aligns all columns but the first right."""
    rule = ["---:" if numeric and column else "---" for column in range(len(header))]
    titles, *body = ([escape(cell) for cell in row] for row in (header, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, rule, *body))


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _delimiter(text: str, min_length: int) -> str:
    """Returns a run of backticks that is longer than any in `text`."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest + 1)
