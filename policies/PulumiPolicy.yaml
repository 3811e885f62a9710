description: GPU limits, a cost ceiling and safe defaults for self-hosted runners
version: 0.2.0
runtime:
  name: python
  options:
    virtualenv: ../.venv
