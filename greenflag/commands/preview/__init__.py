"""`greenflag preview` and `drift`: Markdown reports on a `pulumi preview` of a real stack."""
