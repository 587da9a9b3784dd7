"""Lookups in NumPy: every voxel descends at once, a level at a time."""

from collections.abc import Iterator

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid import layout, values
from vdbtool.grid.access import LEVELS, Cache, Depth, Found, cache_starts
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer, narrow
from vdbtool.grid.transform import Transform, nearest_voxel
from vdbtool.grid.values import Places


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


def descend(grid: GridBuffer, ijk: Array) -> Iterator[tuple[Array, Places]]:
    """For each depth from the background to the leaves: the rows that end there, and where."""
    keys, targets = grid.root_index
    wanted = layout.root_key(ijk)
    entry = np.searchsorted(keys, wanted)
    target = np.append(targets, 0)[entry] * (np.append(keys, np.uint64(0))[entry] == wanted)
    for depth, ended in ((Depth.BACKGROUND, target == 0), (Depth.ROOT, target < 0)):
        yield np.flatnonzero(ended), Places(depth, -target[ended], np.zeros_like(target[ended]))
    rows = np.flatnonzero(target > 0)
    node, axes = target[rows], np.ascontiguousarray(ijk.T)
    for depth in (Depth.UPPER, Depth.LOWER):
        slot = LEVELS[depth].slot(*(axis[rows] for axis in axes)).astype(np.int64)
        deeper = values.read_bits(grid, Places(depth, node, slot), "child_mask")
        yield rows[~deeper], Places(depth, node[~deeper], slot[~deeper])
        node = values.read_children(grid, Places(depth, node[deeper], slot[deeper]))
        rows = rows[deeper]
    slot = layout.LEAF.slot(*(axis[rows] for axis in axes)).astype(np.int64)
    yield rows, Places(Depth.LEAF, node, slot)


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
    return narrow(grid.rows(array)[index], array)
