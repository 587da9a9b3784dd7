"""Lookups in NumPy: every voxel descends at once, a level at a time."""

import numpy as np

from vdbtool.arrays import Array, Pair, view_rows
from vdbtool.grid import layout, values
from vdbtool.grid.access import Cache, Found, cache_starts
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer, narrow
from vdbtool.grid.transform import Transform, nearest_voxel
from vdbtool.grid.values import descend


def to_voxels(
    positions: Array, transform: Transform, whole: bool = False
) -> tuple[Array, int | None]:
    """Each position's voxel as int32, and the first row that has none, if there is such a row.

    With ``whole``, a position that is not a voxel's centre has none either.
    """
    with np.errstate(all="ignore"):
        index = transform.to_index(positions)
        voxel = nearest_voxel(index)
        fits = (voxel >= layout.INT32_MIN) & (voxel <= layout.INT32_MAX)
        if whole:
            fits &= voxel == index
        return voxel.astype(np.int32), None if fits.all() else int(fits.argmin()) // 3


def lookup(grid: GridBuffer, ijk: Array, cache: Cache = Cache.NONE) -> Found:
    """What the grid holds at (n, 3) int32 voxels. ``cache`` changes nothing but ``start``."""
    depth, active = np.empty(len(ijk), np.uint8), np.empty(len(ijk), bool)
    value = np.empty(len(ijk), grid.value_dtype)
    for rows, places in descend(grid, ijk):
        depth[rows] = places.depth
        active[rows] = values.read_active(grid, places)
        value[rows] = values.read_values(grid, places)
    return Found(depth, active, value, cache_starts(ijk, depth, cache))


def points_in(grid: GridBuffer, ijk: Array) -> Pair:
    """The first row and the number of rows of each voxel's points, as uint64. Not checked."""
    found = np.zeros((2, len(ijk)), np.uint64)
    *_, (rows, voxels) = descend(grid, ijk)
    found[:, rows] = values.point_ranges(grid, voxels) * values.read_active(grid, voxels)
    return found[0], found[1]


def take_rows(grid: GridBuffer, array: BlindArray, index: Array) -> Array:
    """A channel's rows at uint64 ``index``, in its true type."""
    if len(index) and index.max() >= array.length:
        raise grid.missing_row(array)
    # As opaque items, since take would first copy all of an array that a file leaves unaligned.
    items = grid.array_bytes(array).view(f"V{array.stored.itemsize}")
    taken = items.take(index.astype(np.intp, copy=False)).view(np.uint8)
    return narrow(view_rows(taken, 0, array.stored, len(index)), array)
