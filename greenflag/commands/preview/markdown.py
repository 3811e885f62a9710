"""Markdown in which any text stays text, and no credential stays at all."""

import os
import re
import textwrap
from collections.abc import Iterable

from rich.console import Console
from rich.markdown import Markdown

from greenflag.settings.credentials import ANY_SHAPE, is_named_secret
from greenflag.text import printable

COMMENT_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment or an issue."""
MAX_SPAN = 300
WIDTH = 110
MIN_SECRET = 8


def code(text: str) -> str:
    """One line. Inside a code span, GitHub makes no link, mention or tag."""
    line = " ".join(_clean(text).split()) or "-"
    line = line if len(line) <= MAX_SPAN else f"{line[:MAX_SPAN]}…"
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(text: str, language: str = "text", most: int | None = None) -> str:
    """With `most`, the middle of a longer text is left out: a traceback ends with its cause."""
    text = _clean(text)
    if most is not None and len(text) > most:
        text = (
            f"{text[: most // 2]}\n[{len(text) - most:,} characters left out]\n{text[-most // 2 :]}"
        )
    if language == "text":
        lines = (textwrap.fill(line, WIDTH, subsequent_indent="    ") for line in text.split("\n"))
        text = "\n".join(lines)
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def within(parts: Iterable[str], budget: float, noun: str, joint: str = "\n") -> str:
    """As many whole parts as fit in `budget` bytes, and a line that counts the rest."""
    kept, left_out = [], 0
    for part in parts:
        budget -= size(part + joint)
        if budget >= 0:
            kept.append(part)
        else:
            left_out += 1
    more = f"\n\n… and {left_out:,} more {noun}. The job's log has them all." if left_out else ""
    return joint.join(kept) + more


def show(markdown: str) -> None:
    """In a terminal. Rich leaves out the HTML that folds the diffs on GitHub."""
    Console().print(Markdown(markdown, code_theme="ansi_dark"))


def size(text: str) -> int:
    return len(text.encode())


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _clean(text: str) -> str:
    """The engine hides the stack's secrets. It does not know those of the environment."""
    text = printable(text)
    for value in _environment_secrets():
        text = text.replace(value, "[secret]")
    return ANY_SHAPE.sub("[secret]", text)


def _environment_secrets() -> list[str]:
    return [
        value
        for name, value in os.environ.items()
        if len(value) >= MIN_SECRET and (is_named_secret(name, value) or "PASSPHRASE" in name)
    ]
