"""Other people's text, made safe to show."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Without what steers a terminal, reverses the text, or cannot be encoded."""
    return _CONTROLS.sub("\ufffd", text)
