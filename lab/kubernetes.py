"""As much of a Kubernetes client as the lab needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import requests
import yaml

from lab.process import LabError

Object = dict[str, Any]


class ApiError(LabError):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Api:
    """One account at one API server."""

    url: str
    certificate: Path
    token: str
    _kinds: dict[tuple[str, str], Object] = field(default_factory=dict)

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        headers = {"Authorization": f"Bearer {self.token}", **options.pop("headers", {})}
        try:
            reply = requests.request(
                method,
                self.url + path,
                headers=headers,
                verify=str(self.certificate),
                timeout=60,
                **options,
            )
        except OSError as error:
            raise ApiError(str(error), None) from error
        if not reply.ok:
            raise ApiError(reply.text, reply.status_code)
        return reply

    def get(self, path: str, **query: str) -> Any:
        return self.request("GET", path, params=query).json()

    def apply(self, manifest: Object, dry_run: bool = False) -> Object:
        """Server-side apply, which refuses unknown fields."""
        query = {"fieldManager": "lab", "force": "true", "fieldValidation": "Strict"}
        reply = self.request(
            "PATCH",
            self.path(manifest),
            params={**query, "dryRun": "All" if dry_run else None},
            headers={"Content-Type": "application/apply-patch+yaml"},
            json=manifest,
        )
        return dict(reply.json())

    def patch(self, path: str, changes: Object) -> None:
        headers = {"Content-Type": "application/merge-patch+json"}
        self.request("PATCH", path, headers=headers, json=changes)

    def delete(self, manifest: Object, **options: object) -> None:
        self._if_found("DELETE", manifest, json=options)

    def exists(self, manifest: Object) -> bool:
        return self._if_found("GET", manifest)

    def _if_found(self, method: str, manifest: Object, **options: object) -> bool:
        try:
            return self.request(method, self.path(manifest), **options).ok
        except ApiError as error:
            if error.status != 404:
                raise
            return False

    def pods(self, **query: str) -> list[Object]:
        items = self.get("/api/v1/pods", **query)["items"]
        return [{"apiVersion": "v1", "kind": "Pod", **item} for item in items]

    def path(self, manifest: Object) -> str:
        version, kind, metadata = manifest["apiVersion"], manifest["kind"], manifest["metadata"]
        group = "/api/v1" if version == "v1" else f"/apis/{version}"
        if (version, kind) not in self._kinds:
            found = self.get(group)["resources"]
            self._kinds.update({(version, r["kind"]): r for r in found if "/" not in r["name"]})
        resource = self._kinds[version, kind]
        if resource["namespaced"]:
            group += f"/namespaces/{metadata.get('namespace', 'default')}"
        return f"{group}/{resource['name']}/{metadata['name']}"


def write_kubeconfig(path: Path, contexts: dict[str, Api]) -> Path:
    config: Object = {"current-context": next(iter(contexts))}
    for name, api in contexts.items():
        for key, value in {
            "cluster": {"server": api.url, "certificate-authority": str(api.certificate)},
            "user": {"token": api.token},
            "context": {"cluster": name, "user": name},
        }.items():
            config.setdefault(f"{key}s", []).append({"name": name, key: value})
    path.write_text(yaml.safe_dump(config))
    return path
