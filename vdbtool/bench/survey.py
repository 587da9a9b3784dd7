"""``build --memory-limit`` on a folder of point files: the whole command's time and peak memory.

The survey is a row of flight strips over rolling ground, a file each. Neighbours overlap by a
tenth, and a voxel has about five points, as in ``surface-10m``. Caches are warm throughout.
"""

import filecmp
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, ceil_div, to_host
from vdbtool.bench.command import timed_row
from vdbtool.bench.processes import peak_resident
from vdbtool.bench.timing import Row, median_ms
from vdbtool.bench.workloads import uniform, write_ply
from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.jobs.inputs import Inputs
from vdbtool.kernels.backend import Backend
from vdbtool.threads import blocks, map_ahead

VOXEL_SIZE = 0.25
STRIP_POINTS = 10**7
_POINTS_PER_COLUMN = 6  # of voxels; sloping ground fills a little more than one in each
_STRIP_WIDTH, _STRIP_STEP = 160.0, 144.0
_POLL_SECONDS = 0.02


class _Measured(NamedTuple):
    seconds: float
    host_bytes: int
    device_bytes: int | None
    report: Row


def measure_survey(
    backend: Backend, folder: Path, points: int | None, memory_limit: str | None, repeats: int = 1
) -> Iterator[Row]:
    """A row for each baseline, then one for each type. Files go into ``folder``, and stay.

    On a GPU the baseline is a plain read of the files. On the CPU it is the build in memory of one
    file of 10 M points, from file to file, scaled to all the points. That leaves out the start of
    the process, which scaling would multiply; the builds that are held against it include theirs.
    """
    points = points or (10**9 if backend.is_gpu else 2 * 10**8)
    memory_limit = memory_limit or ("4GB" if backend.is_gpu else "1GB")
    files, output = write_survey(folder, points, backend), folder / "survey.nvdb"
    if hasattr(os, "sync"):
        os.sync()  # a survey's files are at rest, and do not compete with the build for the disk

    def row(case: str, seconds: float, baseline: tuple[str, float] | None = None) -> Row:
        unknown = dict.fromkeys(("host_bytes", "device_bytes"))
        return timed_row(case, points, seconds, baseline) | unknown

    plain = median_ms(lambda: read_plainly(files), backend, 0) / 1000
    yield row("plain read, one thread", plain)
    ours = median_ms(lambda: _read_ours(files, backend), backend, 0) / 1000
    yield row(f"our read, to {backend.name}", ours)
    baseline = "the plain read", plain
    if not backend.is_gpu:
        runs = [_build(files[:1], output, backend, "--type", "index") for _ in range(5)]
        seconds = median(sum(run.report["seconds"].values()) for run in runs)
        scaled = seconds * points / runs[0].report["points"]
        baseline = "one file's index grid in memory, scaled", scaled
        yield row("one file in memory, scaled", scaled)

    for grid_type in ("index", "points"):
        _check(files[:2], output, backend, grid_type)
        options = "--type", grid_type, "--memory-limit", memory_limit
        runs = sorted(_build(files, output, backend, *options) for _ in range(repeats))
        seconds, _, device_bytes, report = runs[len(runs) // 2]
        if report["points"] != points or read_grid(output).notes["points"] != points:
            raise VdbtoolError(f"the {grid_type} grid does not hold all {points:,} points")
        output.unlink()
        yield row(f"{grid_type} grid within {memory_limit}", seconds, baseline) | {
            "host_bytes": max(run.host_bytes for run in runs),
            "device_bytes": device_bytes,
            "grid_bytes": report["bytes"],
            "stages": report["seconds"],
            **{key: report[key] for key in ("active_voxels", "runs", "parts")},
        }


def write_survey(folder: Path, points: int, backend: Backend) -> list[Path]:
    """Binary PLY files of float32 positions. Threads write some while the next is generated."""

    spans = blocks(points, min(STRIP_POINTS, ceil_div(points, 2)))
    paths = [folder / f"strip-{number:05}.ply" for number in range(len(spans))]
    strips = (to_host(_strip(n, span.stop - span.start, backend)) for n, span in enumerate(spans))
    return list(map_ahead(lambda strip: write_ply(*strip), zip(paths, strips, strict=True)))


def _strip(number: int, count: int, backend: Backend) -> Array:
    """The scanner advances along y and sweeps x at random."""
    xp, xyz = backend.xp, backend.xp.empty((count, 3), np.float32)
    advance = VOXEL_SIZE**2 / (_STRIP_WIDTH * _POINTS_PER_COLUMN)
    for span in blocks(count, STRIP_POINTS if backend.is_gpu else 1 << 16):
        n, first = span.stop - span.start, number * STRIP_POINTS + span.start
        x = uniform(n, 20, xp, first) * _STRIP_WIDTH + number * _STRIP_STEP
        y = (xp.arange(n, dtype=np.float64) + span.start) * advance + uniform(n, 21, xp, first)
        xyz[span, 0], xyz[span, 1] = x, y
        xyz[span, 2] = 40 + xp.abs(xp.fmod(x, 200) - 100) * 0.2 + xp.abs(xp.fmod(y, 120) - 60) * 0.2
    return xyz


def read_plainly(files: Sequence[Path]) -> None:
    """What ``cat FILES > /dev/null`` does: one thread, one small buffer, nothing parsed."""
    buffer = bytearray(1 << 20)
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _read_ours(files: Sequence[Path], backend: Backend) -> None:
    with Inputs(files) as inputs:
        for _ in inputs.batches((), backend, STRIP_POINTS):
            backend.synchronize()


def _check(files: Sequence[Path], output: Path, backend: Backend, grid_type: str) -> None:
    """Two overlapping strips give the same file in parts as in memory. This warms the kernels."""
    twin, limit = output.with_stem("twin"), sum(map(os.path.getsize, files)) + 10**6
    _build(files, twin, backend, "--type", grid_type)
    run = _build(files, output, backend, "--type", grid_type, "--memory-limit", str(limit))
    if not run.report["runs"] or not filecmp.cmp(output, twin, shallow=False):
        raise VdbtoolError(f"the {grid_type} grid built in parts is not the one built in memory")
    twin.unlink()


def _build(files: Sequence[Path], output: Path, backend: Backend, *options: str) -> _Measured:
    """Run the real command. Its device memory is what the GPU loses meanwhile, context included."""
    output.unlink(missing_ok=True)
    command = [sys.executable, "-m", "vdbtool", "build", *map(str, files), "-o", str(output)]
    command += ["-s", str(VOXEL_SIZE), "--device", backend.name, "--json", *options]
    backend.release_memory()
    before = least = backend.free_memory()
    host, start = 0, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        while True:
            try:
                report, errors = child.communicate(timeout=_POLL_SECONDS)
                break
            except subprocess.TimeoutExpired:
                host = max(host, peak_resident(child.pid))
                least = min(least, backend.free_memory()) if backend.is_gpu else least
            except BaseException:
                child.terminate()
                raise
    seconds = time.perf_counter() - start
    if child.returncode:
        raise VdbtoolError(f"the build failed: {errors.decode(errors='replace').strip()}")
    return _Measured(seconds, host, before - least if backend.is_gpu else None, json.loads(report))
