"""The labels and tags that the build puts on images, and that others rely on."""

COMMIT_LABEL = "org.opencontainers.image.revision"
KERNELS_LABEL = "dev.greenflag.kernels"
"""A hash of the kernels' sources, which keys the cache of JIT kernels."""

LATEST_BUILD_CACHE = "build-latest"
"""The tag of the release branch's newest build cache. The registry's cleanup must keep it."""
