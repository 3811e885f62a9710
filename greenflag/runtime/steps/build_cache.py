from greenflag.contract.images import LATEST_BUILD_CACHE

LATEST = LATEST_BUILD_CACHE
