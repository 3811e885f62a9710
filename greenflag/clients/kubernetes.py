"""The Kubernetes API of this pod's namespace, through its service account."""

import os
from pathlib import Path
from typing import Any

import requests

from greenflag.clients import http
from greenflag.errors import RunnerFault

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class ClusterError(RunnerFault):
    """Kubernetes refused a call, or could not be reached."""


class Collection:
    """The objects of one kind, such as `Collection("api/v1", "pods")`."""

    def __init__(self, api: str, plural: str) -> None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        namespace = (ACCOUNT / "namespace").read_text()
        self._url = f"https://{address}/{api}/namespaces/{namespace}/{plural}"
        self._session = http.session()
        # A proxy or CA bundle in the environment is meant for GitHub.
        self._session.trust_env = False
        self._session.verify = str(ACCOUNT / "ca.crt")

    def list(self, selector: str) -> Any:
        return self._send("GET", params={"labelSelector": selector}).json()

    def await_change(self, selector: str, listing: Any, seconds: int) -> None:
        """Returns once anything differs from `listing`, or after `seconds`."""
        version = listing["metadata"]["resourceVersion"]
        query = {"labelSelector": selector, "resourceVersion": version, "timeoutSeconds": seconds}
        with self._send("GET", params={"watch": "true", **query}, stream=True) as reply:
            try:
                next(reply.iter_content(None), None)
            except requests.RequestException as error:
                raise ClusterError(f"Kubernetes broke off a watch: {error}") from error

    def patch(self, name: str, change: dict[str, Any]) -> None:
        self._send("PATCH", name, json=change)

    def delete(self, name: str) -> None:
        self._send("DELETE", name)

    def _send(self, method: str, name: str = "", **options: Any) -> requests.Response:
        # The kubelet rotates the token, so it is read for each call.
        headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        url = f"{self._url}/{name}".rstrip("/")
        try:
            reply = self._session.request(
                method, url, headers=headers, timeout=http.TIMEOUT, **options
            )
        except requests.RequestException as error:
            raise ClusterError(f"Kubernetes did not answer {method} {url}: {error}") from error
        if not reply.ok:
            said = reply.text[:300]
            raise ClusterError(f"Kubernetes answered {reply.status_code} to {method} {url}: {said}")
        return reply
