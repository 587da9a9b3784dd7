"""What ``bench access`` times without a GPU, and checks the GPU against."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import STENCIL, Cache
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.cpu.lookup import lookup, to_voxels

_BATCH = 1 << 16


def sum_runs(grid: GridBuffer, runs: Array, count: int, cache: Cache, fall_through: bool) -> Array:
    """For each run of the first ``count`` voxels, the sum of its values' bits as float64.

    A vector gives its first component, and NaN gives 0. NumPy keeps no cache.
    """
    values = lookup(grid, runs.swapaxes(0, 1).reshape(-1, 3)[:count]).value
    with np.errstate(invalid="ignore"):
        numbers = values.reshape(count, -1)[:, 0].astype(np.float64)
    bits = np.where(np.isnan(numbers), 0, numbers).view(np.uint64)
    return np.add.reduceat(bits, np.arange(0, count, len(runs)))


def index_at_points(grid: GridBuffer, xyz: Array) -> Array:
    """The index of each position's voxel in an index grid. Every voxel must fit int32."""
    return _sum_around(grid, xyz, np.zeros((1, 3), np.int32))


def stencil_at_points(grid: GridBuffer, xyz: Array) -> Array:
    """The sum of the 27 indices around each position's voxel."""
    return _sum_around(grid, xyz, STENCIL)


def _sum_around(grid: GridBuffer, xyz: Array, offsets: Array) -> Array:
    sums = np.empty(len(xyz), np.uint64)
    for start in range(0, len(xyz), _BATCH):
        ijk, _ = to_voxels(xyz[start : start + _BATCH], grid.transform)
        sums[start : start + _BATCH] = sum(lookup(grid, ijk + step).value for step in offsets)
    return sums
