"""Rules that span several settings. Each module of this package offers `problems(settings)`."""

from greenflag.settings.problems import Problem
from greenflag.settings.stack import Settings

from . import engines, limits, pools, stack

RULES = (stack, pools, limits, engines)


def problems(settings: Settings) -> list[Problem]:
    return [problem for rule in RULES for problem in rule.problems(settings)]
