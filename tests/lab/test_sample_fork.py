"""The sample engine passes the real checks, and its faults do not."""

import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from greenflag.cli import main
from lab.fork import Fork
from lab.process import free_port, wait_for


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(("fault", "code"), [(None, 0), ("garbage", 1)])
def test_the_checks_tell_a_sound_commit_from_a_broken_one(tmp_path, fault, code):
    fork = Fork(tmp_path)
    fork.commit(FAULT=fault)
    port = free_port()
    command = [sys.executable, "-m", "tinyserve", "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, cwd=fork.path) as server:
        try:
            wait_for("tinyserve", lambda: is_listening(port))
            options = [f"--url=http://127.0.0.1:{port}", "--model=tiny", "--gsm8k=off"]
            result = CliRunner().invoke(main, ["check", *options, "--only=correctness"])
        finally:
            server.kill()
    assert result.exit_code == code, result.output
