"""The states that the first release left for prod and dev, each with its settings.

They stand for what users have deployed, so they are never rewritten. If one no longer upgrades,
mend the program, usually with an alias. A later release adds its states beside these.
"""

import gzip
import json
from pathlib import Path

FILES = {name: Path(__file__).parent / f"states/{name}.json.gz" for name in ("prod", "dev")}


def load(name):
    return json.loads(gzip.decompress(FILES[name].read_bytes()))
