"""A server that streams at a set pace and does nothing else, for clients to be measured against.

It prints its port. Chunks are shaped like vLLM's.
"""

import asyncio
import json
import socket

from aiohttp import web

TTFT = 0.4
TPOT = 0.025


def _event(**fields: object) -> bytes:
    body = {"id": "cmpl-" + "0" * 32, "object": "text_completion", "created": 0, "model": "paced"}
    return f"data: {json.dumps(body | fields, separators=(',', ':'))}\n\n".encode()


def _token(finish: str | None) -> bytes:
    choice = {"index": 0, "text": " word", "logprobs": None, "finish_reason": finish}
    return _event(choices=[choice], usage=None)


async def _complete(request: web.Request) -> web.StreamResponse:
    loop = asyncio.get_running_loop()
    began, count = loop.time(), (await request.json())["max_tokens"]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for step, chunk in enumerate([_token(None)] * (count - 1) + [_token("length")]):
        await asyncio.sleep(began + TTFT + step * TPOT - loop.time())
        await response.write(chunk)
    usage = {"prompt_tokens": 256, "completion_tokens": count, "total_tokens": 256 + count}
    await response.write(_event(choices=[], usage=usage) + b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = web.Application()
    app.router.add_post("/v1/completions", _complete)
    web.run_app(app, sock=listener, backlog=1024, print=None, access_log=None)
