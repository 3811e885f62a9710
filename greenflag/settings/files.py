"""Moved to greenflag.settings.reading.stack_file."""

from greenflag.settings.reading.stack_file import *  # noqa: F403
