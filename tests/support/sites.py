from tests.support.fleets import *  # noqa: F403
from tests.support.fleets import contexts as plans  # noqa: F401
