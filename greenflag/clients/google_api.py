import sys

import greenflag.clients.google.api as moved

sys.modules[__name__] = moved
