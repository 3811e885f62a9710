import sys

import greenflag.clients.google.reservations as moved

sys.modules[__name__] = moved
