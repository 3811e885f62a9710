# A fork on NVIDIA's PyTorch image, with FlashAttention-4 and quack at pinned commits.
# Layers go from what changes least to what changes most, so a Python edit compiles nothing.
ARG BASE_IMAGE=nvcr.io/nvidia/pytorch:25.12-py3

FROM ${BASE_IMAGE} AS dependencies
COPY docker/ngc/torch_guard.py /opt/ngc/
RUN python3 /opt/ngc/torch_guard.py record
# With NVIDIA's constraints and ours, a pin that clashes is an error and not another torch.
ENV PIP_CONSTRAINT="${PIP_CONSTRAINT} /opt/ngc/constraints.txt"
COPY docker/ngc/requirements.txt /opt/ngc/
RUN --mount=type=cache,target=/var/cache/pip \
    python3 -m pip install --cache-dir /var/cache/pip --requirement /opt/ngc/requirements.txt \
    && python3 /opt/ngc/torch_guard.py verify

FROM dependencies AS flash-attention
ARG FLASH_ATTENTION_URL=https://github.com/Dao-AILab/flash-attention.git
ARG FLASH_ATTENTION_COMMIT=0251105a2fb19d2957484b7f023cd8c115286ced
# The repository's root is FlashAttention-2, a long compile.
RUN --mount=type=secret,id=git_token --mount=source=docker/ngc/wheel_from_git.sh,target=/wheel.sh \
    sh /wheel.sh "$FLASH_ATTENTION_URL" "$FLASH_ATTENTION_COMMIT" flash_attn/cute

FROM dependencies AS quack
ARG QUACK_URL=https://github.com/Dao-AILab/quack.git
ARG QUACK_COMMIT=c8ec3170057987da0ec99883736f381ea1937cf3
RUN --mount=type=secret,id=git_token --mount=source=docker/ngc/wheel_from_git.sh,target=/wheel.sh \
    sh /wheel.sh "$QUACK_URL" "$QUACK_COMMIT" .

FROM dependencies AS kernels
RUN command -v ccache || { apt-get update && apt-get install --yes --no-install-recommends ccache; }
ARG KERNEL_DIR=kernels
COPY ${KERNEL_DIR} /src/kernels
ARG ARCH=10.0
ARG JOBS=4
# For torch's extension builder, and for CMake.
RUN --mount=type=cache,target=/var/cache/ccache \
    CCACHE_DIR=/var/cache/ccache CCACHE_MAXSIZE=20G TORCH_CUDA_ARCH_LIST="$ARCH" \
    MAX_JOBS="$JOBS" PYTORCH_NVCC="ccache nvcc" \
    CMAKE_BUILD_PARALLEL_LEVEL="$JOBS" CMAKE_CUDA_COMPILER_LAUNCHER=ccache \
    python3 -m pip wheel --verbose --no-deps --no-build-isolation --wheel-dir /wheels /src/kernels

# These projects pin dependencies that exclude each other, so requirements.txt alone decides them.
FROM dependencies AS serve
RUN --mount=from=flash-attention,source=/wheels,target=/wheels/flash-attention \
    --mount=from=quack,source=/wheels,target=/wheels/quack \
    python3 -m pip install --no-deps --force-reinstall /wheels/*/*.whl
RUN --mount=from=kernels,source=/wheels,target=/wheels \
    python3 -m pip install --no-deps --force-reinstall /wheels/*.whl
ARG PYTHON_DIR=python
RUN --mount=source=${PYTHON_DIR},target=/src/python,rw \
    python3 -m pip install --no-deps --no-build-isolation --no-cache-dir /src/python \
    && python3 /opt/ngc/torch_guard.py verify
