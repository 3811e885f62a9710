"""Change a value and push, to see what the pipeline makes of the commit."""

# Seconds before the first token, and between tokens.
PREFILL_SECONDS = 0.02
TOKEN_SECONDS = 0.005

# "garbage" answers nonsense, "die" exits at start, and "hang" never gets healthy.
FAULT = None
