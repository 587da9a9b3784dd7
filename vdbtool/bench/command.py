"""Time whole commands, process start included, with warm file and kernel caches."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import vdbtool
from vdbtool.arrays import Array, run_heads, to_host
from vdbtool.bench import workloads
from vdbtool.bench.timing import Row, expect, median_ms
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.wording import byte_size

_RUNS = 5
_VDBTOOL: list[object] = ["-m", "vdbtool"]
Baseline = tuple[str, float] | None  #: what a time is held against, and its seconds


def measure_commands(
    backend: Backend, points: int, folder: Path, dragon_dir: str | None
) -> Iterator[Row]:
    """Rows of case, points, seconds, baseline and baseline_seconds. Files go in ``folder``."""
    if dragon_dir:
        mesh = workloads.read_mesh(workloads.dragon_file(dragon_dir))
        xyz = workloads.surface(points, mesh, backend.xp)
        voxel_size = 2e-4 if points < 10**8 else 1e-4
    else:
        xyz, voxel_size = workloads.corridor(points, backend.xp), 0.5
    cloud, grid = workloads.write_ply(folder / "cloud.ply", xyz), folder / "grid.nvdb"
    sort = partial(_bare_sort, xyz, voxel_size, backend)
    voxels = int(run_heads(to_host(sort())).sum())
    what = "NumPy quantize, pack, sort"
    bare = None if backend.is_gpu else (what, median_ms(sort, CPU, 3) / 1000)
    del xyz, sort

    def build(path: Path, size: float, kind: str) -> list[object]:
        options = "-s", size, "--type", kind, "--device", backend.name
        return [*_VDBTOOL, "build", path, "-o", grid, *options]

    for kind in ("points", "index"):
        seconds, stages = _time_build(build(cloud, voxel_size, kind), voxels)
        yield timed_row(f"binary PLY to {kind} grid", points, seconds, bare) | {"stages": stages}
    if backend.is_gpu:
        cold = {name: str(folder / name) for name in ("VDBTOOL_CACHE_DIR", "CUPY_CACHE_DIR")}
        seconds, _ = _run(build(cloud, voxel_size, "index"), **cold, CUDA_CACHE_DISABLE="1")
        yield timed_row("the same, compiling its kernels", points, seconds)
    if dragon_dir:
        dragon = workloads.dragon_file(dragon_dir)
        seconds, stages = _time_build(build(dragon, 1e-4, "index"), 380_751)
        yield timed_row("ASCII dragon to index grid", len(mesh[0]), seconds) | {"stages": stages}
    yield from _measure_starts(grid)
    yield _measure_stats(backend, points * 3 // 10, grid)


def _measure_stats(backend: Backend, points: int, path: Path) -> Row:
    """``stats`` of a road survey's grid with three channels, on the device that ``auto`` picks."""
    xyz = workloads.corridor(points * 5 // 3, backend.xp)[:points].astype(np.float64)
    xyz += backend.asarray([500_000, 5_000_000, 0])
    classes = {"classification": (1 + 5 * workloads.uniform(points, 20, backend.xp)).astype("u1")}
    channels = "count", "classification", "top=z:max"
    grid = vdbtool.build(xyz, 0.1, attributes=classes, channels=channels, device=backend.name)
    grid.save(path)
    runs = sorted(_run([*_VDBTOOL, "stats", path, "--json"]) for _ in range(_RUNS))
    seconds, output = runs[_RUNS // 2]
    expect("statistics", json.loads(output)["grids"], [grid.stats() | {"codec": "none"}])
    return timed_row(f"stats of a grid of {byte_size(path.stat().st_size)}", points, seconds)


def _measure_starts(grid: Path) -> Iterator[Row]:
    """Each run of a command follows one of the baseline, so that both meet the same noise."""
    for arguments in (["--help"], ["stats", grid], ["probe", grid, "0,0,0"]):
        both = ["-c", "import numpy, typer"], [*_VDBTOOL, *arguments]
        pairs = [[_run(command)[0] for command in both] for _ in range(2 * _RUNS)]
        python, seconds = map(statistics.median, zip(*pairs, strict=True))
        yield timed_row(f"vdbtool {arguments[0]}", None, seconds, ("import numpy, typer", python))


def _bare_sort(xyz: Array, voxel_size: float, backend: Backend) -> Array:
    ijk = backend.xp.floor(xyz.astype(np.float64) * (1 / voxel_size) + 0.5).astype(np.int64)
    ijk += 1 << 20
    return backend.xp.sort(ijk[:, 0] << 42 | ijk[:, 1] << 21 | ijk[:, 2])


def _time_build(arguments: Sequence[object], voxels: int) -> tuple[float, dict[str, float]]:
    """The median run's seconds and stages, after one that warms the caches and is checked."""
    found = json.loads(_run([*arguments, "--json"])[1])["active_voxels"]
    expect("voxels", found, voxels)
    seconds, output = sorted(_run([*arguments, "--json"]) for _ in range(_RUNS))[_RUNS // 2]
    return seconds, json.loads(output)["seconds"]


def _run(arguments: Sequence[object], **environment: str) -> tuple[float, str]:
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise VdbtoolError(f"a timed command failed: {done.stderr.strip()}")
    return seconds, done.stdout


def timed_row(case: str, points: int | None, seconds: float, baseline: Baseline = None) -> Row:
    """A row of ``bench io``."""
    name, against = baseline or (None, None)
    row = {"case": case, "points": points, "seconds": seconds}
    return row | {"baseline": name, "baseline_seconds": against}
