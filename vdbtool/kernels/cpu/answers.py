"""A row for every question, from the rows of those that found a voxel."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.cpu.lookup import lookup
from vdbtool.kernels.reaching import Reached, misses


def answers(
    grid: GridBuffer, count: int, rows: Array, ijk: Array, distance: Array, position: Array
) -> Reached:
    """Of ``count`` questions, those in ``rows`` found these (n, 3) voxels, and the rest missed."""
    reached, found = misses(grid, count), (True, distance, ijk, position, lookup(grid, ijk).value)
    for column, own in zip(reached, found, strict=True):
        column[rows] = own
    return reached


def joined(parts: list[Reached]) -> Reached:
    return Reached(*map(np.concatenate, zip(*parts, strict=True)))
