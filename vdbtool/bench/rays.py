"""Time rays that come from everywhere, through the public API."""

from collections.abc import Iterator, Sequence

import numpy as np

import vdbtool
from vdbtool.arrays import Array, to_host
from vdbtool.bench import free_space, nearest, workloads
from vdbtool.bench.timing import Row, expect, expect_rows, median_ms
from vdbtool.errors import check_choice
from vdbtool.grid.layout import INT32_MIN
from vdbtool.kernels.backend import Backend

#: By workload, the milliseconds of NanoVDB's ``firstActive`` on ``workloads.RECORDED_CARD``.
NANOVDB_MS = {"surface-100m": 8.0, "corridor-50m": 12.8}

_GPU_RAYS, _CPU_RAYS = 1 << 22, 100_000
_CHECKED_RAYS, _CHECKED_PLANES = 500, 1500


def measure_all(names: Sequence[str], dragon_dir: str | None, backend: Backend) -> Iterator[Row]:
    """Rays on each workload, or what else has a target on it. With no names, every target."""
    for name in names or (*NANOVDB_MS, nearest.WORKLOAD, free_space.WORKLOAD):
        check_choice("workload", name, [*workloads.WORKLOADS, free_space.WORKLOAD])
        if name == nearest.WORKLOAD:
            yield from nearest.measure_nearest(dragon_dir, backend)
        elif name == free_space.WORKLOAD:
            yield from free_space.measure_free_space(backend)
        else:
            yield from measure_rays(name, dragon_dir, backend)


def measure_rays(name: str, dragon_dir: str | None, backend: Backend) -> Iterator[Row]:
    xyz, size = workloads.make(name, dragon_dir, backend.xp)
    count = _GPU_RAYS if backend.is_gpu else _CPU_RAYS
    grid = vdbtool.build(xyz, size, type="index", device=backend.name)
    rays = workloads.rays(count, xyz, size, backend.xp)
    del xyz
    _check(grid, *(rows[:_CHECKED_RAYS] for rows in (*rays, grid.raycast(*rays).ijk)))
    ms = median_ms(lambda: grid.raycast(*rays), backend)
    is_recorded = backend.describe()["name"] == workloads.RECORDED_CARD
    peer = NANOVDB_MS.get(name) if is_recorded else None
    yield {"workload": name, "case": "raycast", "count": count, "ms": ms, "nanovdb_ms": peer}


def _check(grid: vdbtool.Grid, origins: Array, directions: Array, ijk: Array) -> None:
    """Against a lookup between each two planes that a ray crosses, for its first stretch."""
    start = to_host(origins).astype(np.float64)[:, None] / grid.voxel_size + 0.5
    pace = to_host(directions).astype(np.float64)[:, None]
    steps = np.arange(_CHECKED_PLANES)[:, None]
    planes = np.floor(start) + np.where(pace < 0, -steps, steps + 1)
    with np.errstate(divide="ignore"):
        times = np.sort(((planes - start) / pace).reshape(len(start), -1))[:, :_CHECKED_PLANES]
    middles = times - np.diff(times, prepend=0) / 2
    voxels = np.floor(start + middles[..., None] * pace)
    active = grid.probe(voxels.reshape(-1, 3)).active.reshape(middles.shape)
    hit, ijk = active.any(axis=1), to_host(ijk)
    expect("rays that hit", bool(hit.any()), True)
    expect_rows("voxels", ijk[hit], voxels[hit, active[hit].argmax(axis=1)])
    beyond = ((ijk - voxels[:, -1]) * pace[:, 0] >= 0).all(axis=1) | (ijk == INT32_MIN).all(axis=1)
    expect("hits where there is nothing", np.count_nonzero(~hit & ~beyond), 0)
