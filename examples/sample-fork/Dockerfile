# Any image with Python 3.9 or later will do.
ARG BASE_IMAGE=python:3.13-slim

# Only the kernel sources come in here, so that a Python edit compiles nothing.
FROM ${BASE_IMAGE} AS kernels
ARG SM=100
ARG JOBS=1
# A benchmark raises these two, to give each kernel a real one's cost and size.
ARG COMPILE_ROUNDS=1000
ARG KERNEL_BYTES=4096
COPY kernels /src/kernels
RUN --mount=type=cache,id=tinyserve-objects,target=/objects \
    python3 /src/kernels/compile.py --sm "$SM" --jobs "$JOBS" --rounds "$COMPILE_ROUNDS" \
        --size "$KERNEL_BYTES" --cache /objects --prefix /site

FROM ${BASE_IMAGE} AS serve
ENV PYTHONPATH=/opt/site PYTHONUNBUFFERED=1
# --link adds a layer without unpacking those below it.
COPY --link --from=kernels /site /opt/site
COPY --link tinyserve /opt/site/tinyserve
CMD ["python3", "-m", "tinyserve"]
