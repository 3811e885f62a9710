import sys

import greenflag.clients.registry.session as moved

sys.modules[__name__] = moved
