"""A real API server with no nodes and no controllers, for validation. It needs no root."""

import subprocess
from contextlib import ExitStack

import pytest

from lab.control_plane import start_control_plane


@pytest.fixture(scope="module")
def api_server(program, tmp_path_factory):
    """An admin's lab.kubernetes.Api. Apply a pod's service account first, even `default`."""
    folder = tmp_path_factory.mktemp("control-plane")
    with ExitStack() as stack:

        def start(name, *command):
            program(name)
            log = stack.enter_context((folder / f"{name}.log").open("wb"))
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(daemon.kill)

        yield start_control_plane(start, folder)
