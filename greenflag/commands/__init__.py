"""The logic of the commands that people run on a stack. `cli` has their options."""
