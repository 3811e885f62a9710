"""Detects which optional parts of the API a server has, since engines and forks differ."""

from dataclasses import replace
from typing import Any

from greenflag.runtime.checks.api.client import Client, Reply, Unsupported

TOP_TOKENS = 5
_PROMPT = "Once upon a time, there was"


async def discover(client: Client) -> tuple[str, ...]:
    """Returns which of completions, chat, logprobs, stream_options, usage and ignore_eos work."""
    chat = replace(client, chat=True)
    found: dict[str, object] = {"chat": await _attempt(chat, 1)}
    try:
        found["chat" if client.chat else "completions"] = await client.complete(_PROMPT, 1)
    except Unsupported as error:
        if not found["chat"]:
            raise Unsupported(
                f"{error}. Check the model's name, and that the URL is the server's root."
            ) from None
        client = chat
    reply = await _attempt(client, 2, **logprob_fields(client))
    found["logprobs"] = reply and reply.logprobs
    reply = await _attempt(client, 2, **stream_fields(("stream_options",)))
    found["stream_options"] = reply
    found["usage"] = (reply or await client.complete(_PROMPT, 2, stream=True)).tokens
    found["ignore_eos"] = await _attempt(client, 2, ignore_eos=True)
    return tuple(name for name, works in found.items() if works)


def logprob_fields(client: Client) -> dict[str, Any]:
    """Returns the request fields that ask for logprobs on the client's route."""
    if client.chat:
        return {"logprobs": True, "top_logprobs": TOP_TOKENS}
    return {"logprobs": TOP_TOKENS}


def stream_fields(capabilities: tuple[str, ...]) -> dict[str, Any]:
    """Returns the request fields that ask for a stream, with token counts where possible."""
    if "stream_options" in capabilities:
        return {"stream": True, "stream_options": {"include_usage": True}}
    return {"stream": True}


async def _attempt(client: Client, max_tokens: int, **fields: Any) -> Reply | None:
    try:
        return await client.complete(_PROMPT, max_tokens, **fields)
    except Unsupported:
        return None
