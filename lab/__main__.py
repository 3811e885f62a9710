"""`make lab [ENGINE=sglang]`: takes a fork through the whole pipeline on this machine."""

import argparse
import signal
import sys

from greenflag.errors import UserError
from lab import sample
from lab.console import console
from lab.process import LabError
from lab.sglang import scenario as sglang

SCENARIOS = {"sample": sample.main, "sglang": sglang.main}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make lab", description=__doc__)
    parser.add_argument("ENGINE", nargs="?", choices=SCENARIOS, default="sample")
    scenario = SCENARIOS[parser.parse_args().ENGINE]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console.print("Preparing images. The first time, this takes a few minutes.")
    try:
        scenario()
    except (LabError, UserError) as error:
        sys.exit(f"\nerror: {error}")
    except KeyboardInterrupt:
        console.print("\nInterrupted. The lab is gone.")
        sys.exit(130)
