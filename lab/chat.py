"""A stand-in for a Slack-compatible webhook."""

from typing import Any

from aiohttp import web

from lab.web import Service


class Chat(Service):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[dict[str, Any]] = []
        self.app.router.add_post("/hook", self._receive)

    async def _receive(self, request: web.Request) -> web.Response:
        self.messages.append(await request.json())
        return web.Response(text="ok")
