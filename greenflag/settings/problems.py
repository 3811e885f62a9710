"""What is wrong with a stack's settings, all of it at once."""

from collections.abc import Iterable
from typing import NamedTuple

from greenflag.data import Location as Location
from greenflag.errors import UserError
from greenflag.settings.scanning.credentials import ANY_SHAPE, SECRET
from greenflag.settings.scanning.secret_scan import mask
from greenflag.text import printable

MAX_SHOWN = 50
MAX_LINE = 600
NO_VALUE = "has no value. Set or remove it."


def key_of(location: Location) -> str:
    """The key as `pulumi config set --path` takes it."""
    # A slip such as `env: {TOKEN=value}` makes a secret part of a key.
    head, *rest = (mask(part) if isinstance(part, str) else part for part in location)
    parts = (
        f"[{part}]" if isinstance(part, int) else f'["{part}"]' if "." in part else f".{part}"
        for part in rest
    )
    return ("" if ":" in str(head) else "greenflag:") + str(head) + "".join(parts)


class Problem(NamedTuple):
    key: str
    """As the user would write it, such as `greenflag:pools.b200.zones`."""
    message: str
    """The cause, then the remedy."""


class SettingsError(UserError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys(problems))
        count = len(self.problems)
        lines = [_shown(f"  {key}: {message}") for key, message in self.problems[:MAX_SHOWN]]
        if count > MAX_SHOWN:
            lines.append(f"  and {count - MAX_SHOWN} more")
        heading = f"The settings have {count} problem{'s' * (count != 1)}:"
        super().__init__("\n".join([heading, *lines]))


def _shown(line: str) -> str:
    """A line quotes the user's text. Its start is the key and its end the remedy."""
    line, half = printable(ANY_SHAPE.sub(SECRET, line)), MAX_LINE // 2
    return line if len(line) <= MAX_LINE else f"{line[:half]} ... {line[-half:]}"
