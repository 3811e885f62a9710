import sys

import greenflag.clients.google.quotas as moved

sys.modules[__name__] = moved
