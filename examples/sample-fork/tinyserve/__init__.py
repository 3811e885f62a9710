"""A tiny OpenAI-compatible engine that needs no GPU and no weights."""
