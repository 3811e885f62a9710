"""Sends one request to an OpenAI-compatible server, with limits on time and memory.

Nothing is retried, since an intermittent failure is a fault that the check must report.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import aiohttp
import msgspec
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong

from greenflag.errors import UserError
from greenflag.runtime.checks.api import wire
from greenflag.runtime.checks.measurement import Continuation

BASE_BYTES = 256 * 1024
BYTES_PER_TOKEN = 2 * 1024
"""The size limit of a reply, per token. It is about seven times a real chunk."""
UNSUPPORTED = (400, 404, 405, 422, 501)


class BadReply(UserError):
    """The server failed a request."""


class Unsupported(BadReply):
    """The server turned the request down, as it would a route or a field that it lacks."""


@dataclass(frozen=True)
class Endpoint:
    """A server's root URL, the model to ask for, and the time limit of one request."""

    url: str
    model: str
    timeout: float
    api_key: str | None = field(default=None, repr=False)


@dataclass
class Reply:
    """A reply as it arrives. Times are from `perf_counter`."""

    sent: float
    first_text: float | None = None
    ended: float = 0
    pieces: list[str] = field(default_factory=list)
    tokens: int | None = None
    """From `usage`. A chunk may hold many tokens, so chunks are never counted."""
    finish: str | None = None
    logprobs: Continuation = ()

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def add(self, data: bytes) -> None:
        try:
            body = wire.decode(data)
        except (ValueError, RecursionError) as error:
            raise BadReply(f"malformed reply ({error}): {_excerpt(data)}") from None
        if body.is_error():
            raise BadReply(f"error under HTTP 200: {_excerpt(data)}")
        if body.usage and body.usage.completion_tokens is not None:
            self.tokens = body.usage.completion_tokens
        if body.choices:
            choice = body.choices[0]
            if text := choice.output():
                self.first_text = self.first_text or perf_counter()
                self.pieces.append(text)
            if choice.logprobs:
                self.logprobs += choice.logprobs.continuation()
            self.finish = choice.finish_reason or self.finish


@dataclass(frozen=True)
class Client:
    """Sends requests to the completions route or, with `chat`, to the chat route."""

    endpoint: Endpoint
    session: aiohttp.ClientSession
    chat: bool

    async def complete(
        self, prompt: str, max_tokens: int, *, stream: bool = False, **fields: Any
    ) -> Reply:
        """Returns the greedy completion, or raises BadReply. `fields` go into the body."""
        route = "/v1/chat/completions" if self.chat else "/v1/completions"
        body = {"model": self.endpoint.model, "max_tokens": max_tokens, "temperature": 0}
        body |= {"stream": stream, **fields}
        body |= (
            {"messages": [{"role": "user", "content": prompt}]} if self.chat else {"prompt": prompt}
        )
        where = f"{'streamed ' if stream else ''}POST {route}"
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                return await self._post(self.endpoint.url + route, body, max_tokens, stream)
        except BadReply as error:
            raise type(error)(f"{where}: {error}") from None
        except TimeoutError:
            limit = f"{self.endpoint.timeout:g} s (requestSeconds, or --request-seconds by hand)"
            raise BadReply(f"{where}: no complete reply in {limit}") from None
        except aiohttp.ClientPayloadError:
            raise BadReply(f"{where}: truncated: the connection closed in mid-reply") from None
        except LineTooLong:
            raise BadReply(f"{where}: endless or huge reply: a line does not end") from None
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise BadReply(f"{where}: {type(error).__name__}: {str(error)[:300]}") from None

    async def _post(self, url: str, body: dict[str, Any], max_tokens: int, stream: bool) -> Reply:
        data = msgspec.json.encode(body)
        limit = BASE_BYTES + BYTES_PER_TOKEN * max_tokens
        reply = Reply(sent=perf_counter())
        request = self.session.post(url, data=data, allow_redirects=False, trace_request_ctx=reply)
        async with request as response:
            if response.status != 200:
                kind = Unsupported if response.status in UNSUPPORTED else BadReply
                raise kind(f"HTTP {response.status}: {_excerpt(await response.content.read(1024))}")
            if stream:
                await _read_events(response.content, reply, limit)
            else:
                reply.add(await _read_all(response.content, limit))
            reply.ended = perf_counter()
        if reply.finish in ("abort", "error"):
            raise BadReply(f"the server gave up, with finish_reason {reply.finish}")
        if not reply.finish and not reply.pieces:
            raise BadReply("malformed reply: it holds no completion")
        if not 0 <= (reply.tokens or 0) <= 2 * max_tokens + 8:
            raise BadReply(f"usage counts {reply.tokens} tokens, with max_tokens {max_tokens}")
        return reply


@asynccontextmanager
async def connect(endpoint: Endpoint, *, chat: bool) -> AsyncIterator[Client]:
    """Opens an HTTP session that uses a new connection for each request."""
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    if endpoint.api_key:
        headers["Authorization"] = f"Bearer {endpoint.api_key}"
    trace = aiohttp.TraceConfig()
    trace.on_request_chunk_sent.append(_start_clock)
    async with aiohttp.ClientSession(
        # A reused connection that the server has just closed would look like its failure.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(),
        headers=headers,
        auto_decompress=False,
        trace_configs=[trace],
    ) as session:
        yield Client(endpoint, session, chat)


async def _start_clock(session: object, context: SimpleNamespace, chunk: object) -> None:
    """Restarts the clock once the body is sent, to leave out connecting and client-side queues."""
    context.trace_request_ctx.sent = perf_counter()


async def _read_all(content: aiohttp.StreamReader, limit: int) -> bytes:
    try:
        await content.readexactly(limit)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    raise _too_large(limit)


async def _read_events(content: aiohttp.StreamReader, reply: Reply, limit: int) -> None:
    done = False
    async for line in content:
        if content.total_bytes > limit:
            raise _too_large(limit)
        if line.startswith(b"data:"):
            data = line[5:].strip()
            if done := data == b"[DONE]":
                break
            if data:
                reply.add(data)
        elif line.startswith((b"error:", b"{")):
            raise BadReply(f"not a stream of data events: {_excerpt(line)}")
    # Some servers send no [DONE]; their usage then marks the end.
    if not reply.finish or not (done or reply.tokens):
        missing = "[DONE]" if reply.finish else "a finish_reason"
        raise BadReply(f"truncated: the stream ended without {missing}")


def _too_large(limit: int) -> BadReply:
    return BadReply(f"endless or huge reply: over {limit // 1024} KiB")


def _excerpt(data: bytes) -> str:
    """Returns the start of a reply as one line that is safe to print."""
    text = data[:300].decode(errors="replace")
    return "".join(c if c.isprintable() else " " for c in text).strip()
