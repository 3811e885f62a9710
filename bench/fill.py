"""Writes files that compress as machine code does. It also runs in a build, as `pip install`."""

import random
import sys
from pathlib import Path

SMALL_FILE = 12_000
"""About the mean size of a Python file or header."""
SMALL_SHARE = 0.1
LIBRARIES = 6


def fill(folder: Path, size: int, seed: str, sample: Path) -> None:
    """A few large libraries, and a tenth of the bytes in small files."""
    chance, code = random.Random(seed), sample.read_bytes()[: 2**23]
    small = int(size * SMALL_SHARE / SMALL_FILE)
    sizes = [SMALL_FILE] * small + [int(size * (1 - SMALL_SHARE) / LIBRARIES)] * LIBRARIES
    for number, length in enumerate(sizes):
        path = folder / str(number // 100) / str(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            while (left := length - file.tell()) > 0:
                # Each piece has its own alphabet, so that no compressor finds it in another.
                alphabet = bytes(chance.sample(range(256), 256))
                start = chance.randrange(len(code) // 2)
                file.write(code[start : start + left].translate(alphabet))


if __name__ == "__main__":
    fill(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], Path(sys.executable))
