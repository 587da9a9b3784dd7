"""Time the search for nearest voxels, through the public API."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import vdbtool
from vdbtool.arrays import Array, to_host
from vdbtool.bench import workloads
from vdbtool.bench.timing import Row, expect_rows, median_ms
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend

WORKLOAD = "surface-10m"

_GPU_POSITIONS, _CPU_POSITIONS, _CHECKED = 1 << 20, 100_000, 20
#: By case, the voxels that a point of the cloud is moved by, at most, along each axis.
_REACHES = {"nearest": 10, "nearest, far": 100_000}


def measure_nearest(dragon_dir: str | None, backend: Backend) -> Iterator[Row]:
    xyz, size = workloads.make(WORKLOAD, dragon_dir, backend.xp)
    count = min(_GPU_POSITIONS if backend.is_gpu else _CPU_POSITIONS, len(xyz))
    grid = vdbtool.build(xyz, size, type="index", device=backend.name)
    moves = 2 * workloads.uniform(3 * count, 12, backend.xp).reshape(count, 3) - 1
    for case, reach in _REACHES.items():
        positions = (xyz[:count] + moves * (reach * size)).astype(np.float32)
        _check(grid, positions)
        asks = {case: partial(grid.nearest, positions)}
        if case == "nearest":
            asks["nearest, first"] = partial(_ask_afresh, grid, positions)
        for name, ask in asks.items():
            yield {
                "workload": WORKLOAD,
                "case": name,
                "count": count,
                "ms": median_ms(ask, backend),
            }


def _ask_afresh(grid: vdbtool.Grid, positions: Array) -> vdbtool.Hit:
    """As a grid that has just been built is asked, with nothing prepared."""
    return vdbtool.Grid(GridBuffer(grid._buffer.data, as_built=True)).nearest(positions)


def _check(grid: vdbtool.Grid, positions: Array) -> None:
    """Against the distance to every voxel."""
    voxels = grid.voxels()
    centres, wanted = voxels.T.copy() * grid.voxel_size[0], []
    for position in positions[:_CHECKED]:
        x, y, z = centres - position[:, None]
        wanted.append(to_host(voxels[(x * x + y * y + z * z).argmin()]))
    expect_rows("voxels", grid.nearest(positions).ijk[:_CHECKED], np.array(wanted))
