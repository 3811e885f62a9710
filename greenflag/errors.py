"""Every red result says whose fault it is, and the exit code follows from that."""


class GreenflagError(Exception):
    """A failure with a message for a person. The command line shows it without a traceback."""

    exit_code = 1


class UserError(GreenflagError):
    """The input or the commit is at fault."""


class Inconclusive(GreenflagError):
    """The evidence supports neither a pass nor a failure."""

    exit_code = 3


class RunnerFault(GreenflagError):
    """The runner, or a service that it depends on, is at fault. Only this is worth a rerun."""

    exit_code = 4
