"""What stands between a stack and a working pipeline. Everything here only reads."""
