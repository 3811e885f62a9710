import argparse
from pathlib import Path

from . import knobs
from .server import Server

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--host", default="0.0.0.0")
parser.add_argument("--name", default="tiny", help="the name to serve the model under")
options, _ = parser.parse_known_args()

print("GPU devices:", *sorted(Path("/dev").glob("nvidia[0-9]*")))
if knobs.FAULT == "die":
    raise SystemExit("tinyserve: illegal memory access while loading the model")
print(f"serving {options.name} on port {options.port}")
Server((options.host, options.port), options.name).serve_forever()
