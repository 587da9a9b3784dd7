"""Time what choosing and placing the points adds to a build, and a grid for each of many files."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vdbtool
from vdbtool.arrays import to_host
from vdbtool.bench import shapes, workloads
from vdbtool.bench.processes import VDBTOOL, Runner
from vdbtool.bench.timing import Row, expect, median_ms
from vdbtool.formats.clouds.poses import moved, pose_of
from vdbtool.kernels.backend import Backend

_POSE = pose_of((0.9, 0.1, -0.2, 0.4), (0.5, -0.25, 0.125))
_SWEEP_POINTS, _SWEEP_VOXEL, _DISTINCT_SWEEPS = 120_000, 0.2, 4


def measure_selection(name: str, dragon_dir: str | None, backend: Backend) -> Iterator[Row]:
    """Index grids, each checked against that of points chosen and moved by array operations."""
    xp, (xyz, voxel_size) = backend.xp, workloads.make(name, dragon_dir, backend.xp)
    intensity = workloads.uniform(len(xyz), 12, xp).astype(np.float32)
    build = partial(vdbtool.build, voxel_size=voxel_size, type="index", device=backend.name)
    placed = xp.stack(moved([*xyz.astype(np.float64).T], _POSE), axis=1)
    where, passes = "intensity > 0.05", intensity > 0.05
    cases: dict[str, tuple[dict[str, Any], Any]] = {
        "as it is": ({}, xyz),
        "where": ({"where": where}, xyz[passes]),
        "pose": ({"transform": _POSE}, placed),
        "pose and where": ({"transform": _POSE, "where": where}, placed[passes]),
    }
    for case, (options, points) in cases.items():
        work = partial(build, xyz, attributes={"intensity": intensity}, **options)
        expect(f"the bytes of {case} agree", work().to_bytes() == build(points).to_bytes(), True)
        yield dict(workload=name, case=case, points=len(xyz), ms=median_ms(work, backend))


def measure_each(files: int, folder: Path, backend: Backend) -> Row:
    """``build --each`` of KITTI sweeps as a whole command, process start included."""
    (sweeps := folder / "sweeps").mkdir()
    xyz = to_host(shapes.sweep(_SWEEP_POINTS, np))
    intensity = workloads.uniform(len(xyz), 12, np)
    distinct = [np.column_stack([xyz + n / 7, intensity]) for n in range(_DISTINCT_SWEEPS)]
    for number in range(files):
        distinct[number % len(distinct)].astype("<f4").tofile(sweeps / f"{number:06}.bin")
    grids, runner = folder / "grids", Runner(1, {"VDBTOOL_DEVICE": backend.name})
    options = "--each", "-s", _SWEEP_VOXEL, "--type", "index", "-o", grids
    runner.once((*VDBTOOL, "build", sweeps / f"{0:06}.bin", *options))  # to warm the caches
    times = []
    for _ in range(3):
        shutil.rmtree(grids)
        times.append(runner.once((*VDBTOOL, "build", sweeps, *options)).seconds)
    build = partial(vdbtool.build, voxel_size=_SWEEP_VOXEL, type="index", device="cpu")
    wanted = [build(sweep[:, :3].astype(np.float32)).to_bytes() for sweep in distinct]
    right = ((grids / f"{n:06}.nvdb").read_bytes() == wanted[n % len(wanted)] for n in range(files))
    expect("grids that are right", sum(right), files)
    row = dict(workload=f"{files:,} sweeps", case="--each", points=files * _SWEEP_POINTS)
    return row | {"ms": 1000 * sorted(times)[1]}
