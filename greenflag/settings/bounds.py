"""Moved."""

from greenflag.settings.reading.config_values import *  # noqa: F403
from greenflag.settings.reading.size_limits import *  # noqa: F403
