"""Fuzz the ``.vdb`` reader.

    python -m tests.formats.vdb.fuzz SECONDS [MORE.vdb ...]

Any input must give valid grids or a one-line error, and soon. One that does not is saved as
``found.vdb``; keep what it shows in test_damage.py.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.formats.vdb.test_damage import SEEDS, changed, read_or_refuse

PATIENCE = 10  # CPU seconds for one input


def structural(content, random):
    """With one number changed that may be a count, a size or an offset: it ends in zero bytes."""
    data = np.frombuffer(content, "u1")
    at = random.choice(np.flatnonzero((data[:-8] != 0) & (data[2:-6] == 0) & (data[3:-5] == 0)))
    width = random.choice([2, 4, 8]).item()
    number, top = int.from_bytes(content[at : at + width], "little"), 256**width
    choices = [0, number - 1, number + 1, 2 * number, -number, top // 2, top // 2 - 1, top - 1]
    new = choices[random.integers(len(choices))] % top
    return content[:at] + new.to_bytes(width, "little") + content[at + width :]


def main():
    seeds = [*SEEDS.values(), *(Path(path).read_bytes() for path in sys.argv[2:])]
    random, end, tried = np.random.default_rng(), time.monotonic() + float(sys.argv[1]), 0
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < end:
            mutate = changed if random.random() < 0.4 else structural
            content, start = mutate(seeds[random.integers(len(seeds))], random), time.process_time()
            try:
                read_or_refuse(Path(folder, "a.vdb"), content)
                assert time.process_time() - start < PATIENCE
            except BaseException:
                Path("found.vdb").write_bytes(content)
                raise
            tried += 1
    print(f"{tried:,} inputs were read or refused")


if __name__ == "__main__":
    main()
