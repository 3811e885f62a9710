name: node-pool-only
description: A pool of spot B200 nodes in a GKE cluster that exists already
runtime:
  name: python
  options:
    virtualenv: ../../.venv
