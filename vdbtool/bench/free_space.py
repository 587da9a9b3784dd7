"""Time the occupancy map of one turn of a lidar, through the public API."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import vdbtool
from vdbtool.arrays import to_host
from vdbtool.bench import shapes
from vdbtool.bench.timing import Row, expect, median_ms
from vdbtool.kernels.backend import Backend

WORKLOAD = "sweep-120k"

_RAYS, _RANGE, _VOXEL_SIZE = 120_000, 50, 0.2
_ORIGIN = 0.03, 0.07, 0.01  # so that no ray goes through a voxel's edge


def measure_free_space(backend: Backend) -> Iterator[Row]:
    """In a street, where rays are at most 50 m long; and with every ray that long."""
    ways = shapes.sweep(_RAYS, np) - shapes.SWEEP_EYE
    lengths = np.linalg.norm(ways, axis=1)[:, None]
    for case, reach in {"free space": lengths.clip(0, _RANGE), "free, all 50 m": _RANGE}.items():
        xyz = (ways * (reach / lengths)).astype(np.float32)
        build = partial(
            vdbtool.build,
            backend.asarray(xyz),
            _VOXEL_SIZE,
            origin=_ORIGIN,
            free_space=True,
            device=backend.name,
        )
        _check(build(), xyz)
        yield {"workload": WORKLOAD, "case": case, "count": _RAYS, "ms": median_ms(build, backend)}


def _check(grid: vdbtool.Grid, xyz: np.ndarray) -> None:
    """A ray passes one voxel for each face between its sensor's voxel and its point's."""
    ends, start = (np.floor((p - _ORIGIN) * (1 / _VOXEL_SIZE) + 0.5) for p in (xyz, np.zeros(3)))
    totals = {name: int(to_host(rows).sum()) for name, rows in grid.channels.items()}
    expect("points", totals["count"], len(xyz))
    expect("passes", totals["passes"], int(np.abs(ends - start).sum()))
