"""Moved."""

from greenflag.settings.pools import *  # noqa: F403
