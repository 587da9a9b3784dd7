"""Time whole commands, process start included, with warm file and kernel caches."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.bench import workloads
from vdbtool.bench.timing import median_ms
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.cpu.masks import run_heads
from vdbtool.kernels.device import CPU, Backend
from vdbtool.threads import blocks

Row = dict[str, Any]
_RUNS = 5


def measure_commands(
    backend: Backend, points: int, folder: Path, dragon_dir: str | None
) -> Iterator[Row]:
    """Rows of case, points, seconds, baseline and baseline_seconds. Files go in ``folder``."""
    if dragon_dir:
        mesh = workloads.read_mesh(workloads.dragon_file(dragon_dir))
        xyz, voxel_size = (
            workloads.surface(points, mesh, backend.xp),
            2e-4 if points < 10**8 else 1e-4,
        )
    else:
        xyz, voxel_size = workloads.corridor(points, backend.xp), 0.5
    cloud, grid = folder / "cloud.ply", folder / "grid.nvdb"
    write_ply(cloud, xyz)
    voxels = int(run_heads(to_host(backend.xp.sort(_bare_keys(xyz, voxel_size, backend)))).sum())
    bare = None
    if not backend.is_gpu:
        bare = median_ms(lambda: np.sort(_bare_keys(xyz, voxel_size, CPU)), CPU, 3) / 1000
    xyz = None

    def build(path: Path, size: float, kind: str) -> list[object]:
        return ["build", path, "-s", size, "--type", kind, "-o", grid, "--device", backend.name]

    for kind in ("points", "index"):
        seconds, stages = _time_build(build(cloud, voxel_size, kind), voxels)
        row = _row(
            f"binary PLY to {kind} grid", points, seconds, "NumPy quantize, pack, sort", bare
        )
        yield row | {"stages": stages}
    if backend.is_gpu:
        cold = {
            "VDBTOOL_CACHE_DIR": str(folder / "kernels"),
            "CUPY_CACHE_DIR": str(folder / "cupy"),
        }
        seconds, _ = _run(build(cloud, voxel_size, "index"), cold | {"CUDA_CACHE_DISABLE": "1"})
        yield _row("the same, compiling its kernels", points, seconds)
    if dragon_dir:
        dragon = workloads.dragon_file(dragon_dir)
        seconds, stages = _time_build(build(dragon, 1e-4, "index"), 380_751)
        yield _row("ASCII dragon to index grid", len(mesh[0]), seconds) | {"stages": stages}
    yield from _measure_starts(grid)


def _measure_starts(grid: Path) -> Iterator[Row]:
    """Each run of a command follows one of the baseline, so that both meet the same noise."""
    for arguments in (["--help"], ["stats", grid], ["probe", grid, "0,0,0"]):
        pairs = [
            (_run(["import numpy, typer"], program=["-c"])[0], _run(arguments)[0])
            for _ in range(2 * _RUNS)
        ]
        python, seconds = map(statistics.median, zip(*pairs, strict=True))
        yield _row(f"vdbtool {arguments[0]}", None, seconds, "import numpy, typer", python)


def write_ply(path: Path, xyz: Array) -> None:
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(xyz)}\n{properties}"
    with path.open("wb") as file:
        file.write(f"{header}end_header\n".encode())
        for span in blocks(len(xyz), 1 << 22):
            file.write(to_host(xyz[span]).data)


def _bare_keys(xyz: Array, voxel_size: float, backend: Backend) -> Array:
    ijk = backend.xp.floor(xyz.astype(np.float64) * (1 / voxel_size) + 0.5).astype(np.int64)
    ijk += 1 << 20
    return ijk[:, 0] << 42 | ijk[:, 1] << 21 | ijk[:, 2]


def _time_build(arguments: Sequence[object], voxels: int) -> tuple[float, dict[str, float]]:
    """The median run's seconds and stages, after one that warms the caches and is checked."""
    found = json.loads(_run([*arguments, "--json"])[1])["active_voxels"]
    if found != voxels:
        raise VdbtoolError(f"the build is wrong, so it was not timed: {found} voxels, not {voxels}")
    seconds, output = sorted(_run([*arguments, "--json"]) for _ in range(_RUNS))[_RUNS // 2]
    return seconds, json.loads(output)["seconds"]


def _run(
    arguments: Sequence[object],
    environment: dict[str, str] | None = None,
    program: Sequence[str] = ("-m", "vdbtool"),
) -> tuple[float, str]:
    command = [sys.executable, *program, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (environment or {})
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        raise VdbtoolError(f"a timed command failed: {done.stderr.strip()}")
    return seconds, done.stdout


def _row(
    case: str,
    points: int | None,
    seconds: float,
    baseline: str | None = None,
    baseline_seconds: float | None = None,
) -> Row:
    return {
        "case": case,
        "points": points,
        "seconds": seconds,
        "baseline": baseline_seconds and baseline,
        "baseline_seconds": baseline_seconds,
    }
