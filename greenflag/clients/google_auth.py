import sys

import greenflag.clients.google.oidc as moved

sys.modules[__name__] = moved
