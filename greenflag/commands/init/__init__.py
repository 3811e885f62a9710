"""`greenflag init`: writes a new Pulumi project. Its fixed files are in template/."""
