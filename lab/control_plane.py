"""etcd and a real API server. They need no root."""

import secrets
from collections.abc import Callable
from ipaddress import ip_network
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from lab.cache import PROGRAMS
from lab.kubernetes import Api, reference
from lab.process import free_port, wait_for

SIGNING_KEY = "service-accounts.key"


def start_control_plane(
    start: Callable[..., object], folder: Path, host: str = "127.0.0.1", port: int = 0
) -> Api:
    """Starts both daemons through `start(name, *command)`, and returns an admin's client."""
    token, key, port = secrets.token_hex(), folder / SIGNING_KEY, port or free_port()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key.write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()
        )
    )
    etcd = f"http://127.0.0.1:{free_port()}"
    start(
        *("etcd", PROGRAMS / "etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync"),
        *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
        "--listen-peer-urls=http://127.0.0.1:0",
    )
    # Pods look for the API server at the first service address. On a `host` that is this
    # address, they find it with no kube-proxy.
    services = "10.96.0.0/24" if host == "127.0.0.1" else ip_network(f"{host}/24", strict=False)
    start(
        *("kube-apiserver", PROGRAMS / "kube-apiserver", f"--etcd-servers={etcd}"),
        *(f"--bind-address={host}", f"--advertise-address={host}", f"--secure-port={port}"),
        *(f"--cert-dir={folder}", f"--token-auth-file={folder}/tokens.csv"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=lab", f"--service-cluster-ip-range={services}"),
        *("--authorization-mode=RBAC", "--allow-privileged", "--endpoint-reconciler-type=none"),
        "--kubelet-preferred-address-types=InternalIP",
    )
    api = Api(f"https://{host}:{port}", folder / "apiserver.crt", token)
    wait_for("the API server", api.is_ready)
    wait_for("the default namespace", lambda: api.get(reference("v1", "Namespace", "default")))
    return api
