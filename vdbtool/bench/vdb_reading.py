"""How fast a ``.vdb`` level set is read, beside OpenVDB's Python module where that is installed."""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from vdbtool.api.functions import load
from vdbtool.api.grid import Grid
from vdbtool.bench.command import timed_row
from vdbtool.bench.timing import Row, expect_rows
from vdbtool.ops.sphere import make_sphere
from vdbtool.wording import byte_size

_RADIUS, _POINTS = 575, 10**7  # in voxels, of the sphere that stands for so many points: 90 MB

#: Writes the file again, to make it OpenVDB's own. Prints each reading's seconds and CPU seconds.
_PEER = """
import json, sys, time
try:
    import pyopenvdb as openvdb
except ImportError:
    import openvdb
path, runs, times = sys.argv[1], int(sys.argv[2]), []
openvdb.write(path, openvdb.readAll(path)[0])
for _ in range(runs):
    wall, cpu = time.perf_counter(), time.process_time()
    grids = openvdb.readAll(path)
    times.append([time.perf_counter() - wall, time.process_time() - cpu])
    del grids
print(json.dumps(times))
"""


def measure_vdb_reading(points: int, folder: Path, runs: int) -> list[Row]:
    """The best of some runs of ``load``, by the clock and by the CPU time of all threads."""
    sphere = make_sphere(max(4, _RADIUS * math.sqrt(points / _POINTS)), fog=False, name="density")
    path, times = folder / "sphere.vdb", []
    try:
        Grid(sphere).export(path)
        theirs, size = _openvdb_times(path, runs), byte_size(path.stat().st_size)
        read = load(path)._buffer.nodes("leaf")
        expect_rows("leaves", read.view("u1"), sphere.nodes("leaf").view("u1"))
        del sphere, read
        for _ in range(runs):
            wall, cpu = time.perf_counter(), time.process_time()
            grid = load(path)
            times.append([time.perf_counter() - wall, time.process_time() - cpu])
            del grid
    finally:
        path.unlink(missing_ok=True)
    rows = []
    for clock, case in enumerate((f"a .vdb level set of {size}", "  in CPU seconds")):
        baseline = ("OpenVDB's readAll", min(run[clock] for run in theirs)) if theirs else None
        rows.append(timed_row(case, None, min(run[clock] for run in times), baseline))
    return rows


def _openvdb_times(path: Path, runs: int) -> list[list[float]]:
    """From this Python or the system's. Left to itself, OpenVDB puts off reading the values."""
    environment = {**os.environ, "OPENVDB_DISABLE_DELAYED_LOAD": "1"}
    for python in filter(None, [sys.executable, shutil.which("python3", path=os.defpath)]):
        command = [python, "-c", _PEER, str(path), str(runs)]
        done = subprocess.run(command, capture_output=True, env=environment, cwd=path.parent)
        if done.returncode == 0:
            return json.loads(done.stdout)
    return []
