# GitHub's runner plus greenflag, without Pulumi. BASE is ghcr.io/actions/actions-runner:VERSION.
ARG BASE
FROM ${BASE}

USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        git git-lfs python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /opt/greenflag/
RUN python3 -m venv /opt/greenflag \
    && /opt/greenflag/bin/pip install --no-cache-dir --no-deps --only-binary :all: \
        --require-hashes --requirement /opt/greenflag/requirements.txt

COPY docker.sh /usr/local/bin/docker
COPY greenflag.sh /usr/local/bin/greenflag
RUN chmod 755 /usr/local/bin/docker /usr/local/bin/greenflag \
    && for site in /opt/greenflag/lib/python3*/site-packages; do \
        echo /opt/greenflag/source > "$site/greenflag.pth"; done

COPY greenflag /opt/greenflag/source/greenflag
RUN /opt/greenflag/bin/python -m compileall -q /opt/greenflag/source

USER runner
