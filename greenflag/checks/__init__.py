"""Decides whether a server is right, and whether it is slower than the last release.

`run.run_checks` is the way in. `verdict`, `measurement` and `report` are what other jobs read,
and import no numerical or HTTP library.
"""
