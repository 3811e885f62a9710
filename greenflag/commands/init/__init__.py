"""The project that `greenflag init` writes. Its fixed files are in template/."""
