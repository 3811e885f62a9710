"""States of prod and dev as an earlier program left them, each with its settings.

After a deliberate replacement, write them again: python -m tests.components.pipeline.saved_states
"""

import gzip
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.rehearsal import rehearse_once
from tests.support.stacks import stack_config

FILES = {name: Path(__file__).parent / f"states/{name}.json.gz" for name in ("prod", "dev")}


def load(name):
    return json.loads(gzip.decompress(FILES[name].read_bytes()))


def save(name):
    with TemporaryDirectory() as folder:
        state = rehearse_once(name, Path(folder)).rehearsal.state
    for entry in state["deployment"]["resources"]:
        entry.pop("sourcePosition", None)  # A path on this machine.
    text = json.dumps({"config": stack_config(name), "state": state})
    FILES[name].parent.mkdir(exist_ok=True)
    FILES[name].write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    for stack in FILES:
        save(stack)
