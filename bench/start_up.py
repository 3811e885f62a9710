"""Times each command's start-up against a bare Python that imports only its libraries."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from greenflag.cli.step import command as steps

GREENFLAG = str(Path(sys.executable).with_name("greenflag"))
STEP_LIBRARIES = "import click, requests; from pydantic import BaseModel"


def start_up(rounds: int = 9) -> dict[str, float]:
    """The ratio for each command. A step's `--help` imports all that the step itself does."""
    floors = {"--help": "import click"}
    floors |= {f"step {name} --help": STEP_LIBRARIES for name in steps.summaries}
    return {
        command: statistics.median(
            _seconds(GREENFLAG, *command.split()) / _seconds(sys.executable, "-c", floor)
            for _ in range(rounds)
        )
        for command, floor in floors.items()
    }


def _seconds(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start
