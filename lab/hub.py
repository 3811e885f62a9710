"""A stand-in for the model hub: every model has the same two small files."""

import hashlib

from aiohttp import web

from lab.web import Service

FILES = {"config.json": b"{}\n", "model.safetensors": b"weights\n"}
MODEL = "{model:[^/]+(?:/[^/]+)?}"


class Hub(Service):
    def __init__(self) -> None:
        super().__init__()
        self.commit = "1" * 40
        """What `main` points to."""
        self.token: str | None = None
        """Set it to make every model private."""
        self.app.router.add_get(f"/api/models/{MODEL}/revision/{{revision}}", self._revision)
        self.app.router.add_get(f"/api/models/{MODEL}/tree/{{revision}}", self._tree)
        self.app.router.add_get(f"/{MODEL}/resolve/{{revision}}/{{file}}", self._file)

    async def _revision(self, request: web.Request) -> web.Response:
        return web.json_response({"id": request.match_info["model"], "sha": self._find(request)})

    async def _tree(self, request: web.Request) -> web.Response:
        self._find(request)
        return web.json_response(
            [
                {"type": "file", "path": name, "size": len(content), "oid": _object_id(content)}
                for name, content in FILES.items()
            ]
        )

    async def _file(self, request: web.Request) -> web.Response:
        content = FILES[request.match_info["file"]]
        headers = {"X-Repo-Commit": self._find(request), "ETag": f'"{_object_id(content)}"'}
        return web.Response(body=content, headers=headers)

    def _find(self, request: web.Request) -> str:
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            raise web.HTTPUnauthorized(headers={"X-Error-Code": "RepoNotFound"})
        if request.match_info["revision"] not in ("main", self.commit):
            raise web.HTTPNotFound(headers={"X-Error-Code": "RevisionNotFound"})
        return self.commit


def _object_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
