"""Moved to greenflag.settings.scanning.credentials."""

from greenflag.settings.scanning.credentials import *  # noqa: F403
