name: greenflag
description: Builds, checks and releases serving images on GPU runners
runtime:
  name: python
  options:
    virtualenv: .venv
