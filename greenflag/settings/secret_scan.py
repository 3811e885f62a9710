"""Moved to greenflag.settings.scanning.secret_scan."""

from greenflag.settings.scanning.secret_scan import *  # noqa: F403
