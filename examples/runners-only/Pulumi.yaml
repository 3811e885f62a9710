name: runners-only
description: GPU runners for GitHub Actions, in one namespace of an existing cluster.
runtime:
  name: python
  options:
    virtualenv: ../../.venv
