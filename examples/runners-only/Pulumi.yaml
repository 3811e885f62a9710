name: runners-only
description: GPU runners for GitHub Actions, in one namespace of an existing cluster.
runtime: python
