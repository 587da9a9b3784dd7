"""Launchers for ``cuda/leaves.cu``, ``cuda/unite.cu`` and ``cuda/join.cu``."""

import math

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, starts_of
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.grid.transform import INDEX_SPACE
from vdbtool.grid.volume import Leaves, Parents
from vdbtool.kernels.gpu.launch import BLOCK, address, addresses, by_value, launch, struct
from vdbtool.kernels.gpu.search import DevicePoints, Search, device_points
from vdbtool.progress import ignore

CARRYING = struct(
    **dict.fromkeys(("masks", "starts", "count", "old_masks", "old_starts"), "u8"),
    **dict.fromkeys(("old_numbers", "tile_rows", "width", "fills"), "u8"),
)


def unite(origins: Array, masks: Array) -> Leaves:
    return _united(origins, masks, axes=0)


def dilate(leaves: Leaves, axes: int) -> Leaves:
    return _united(leaves.origins, leaves.masks, axes)


def find(ordered: Array, origins: Array) -> Array:
    return _search(ordered, origins, exact=True)


def count_before(ordered: Array, origins: Array) -> Array:
    return _search(ordered, origins, exact=False)


def masks_at(leaves: Leaves, origins: Array) -> Array:
    masks, numbers = cupy.empty((len(origins), 8), np.uint64), find(leaves.origins, origins)
    launch("leaves.take_masks", masks.size, leaves.masks, numbers, len(numbers), masks)
    return masks


def as_built(grid: GridBuffer) -> Leaves:
    count, voxels = grid.counts.leaf, int(grid.header["active_voxels"])
    origins, masks = cupy.ndarray((count, 3), np.int32), cupy.ndarray((count, 8), np.uint64)
    starts, first = cupy.ndarray(count + 1, np.int64), address(grid.data) + grid.start("leaf")
    launch("leaves.read_leaves", 8 * count + 1, first, count, voxels, origins, masks, starts)
    return Leaves(origins, masks, starts, voxels)


def voxel_map(new: Leaves, old: Leaves) -> Array:
    rows, found = cupy.empty(new.voxel_count, np.int64), find(old.origins, new.origins)
    sets = new.masks, new.starts, found, len(found), old.masks, old.starts
    launch("leaves.map_voxels", new.masks.size, *sets, rows)
    return rows


def carry(
    new: Leaves, old: Leaves, tile_rows: Array | None, rows: Array, out: Array, fills: bool
) -> None:
    row_bytes, found = rows.nbytes // len(rows), find(old.origins, new.origins)
    unit = math.gcd(16, row_bytes, *addresses(rows, out))
    job = *addresses(new.masks, new.starts), len(found), *addresses(old.masks, old.starts)
    how = by_value(CARRYING, *job, *addresses(found, tile_rows), row_bytes // unit, fills)
    launch("leaves.carry_rows", new.masks.size, how, unit, rows, out)


def parents(ijk: Array) -> Parents:
    search = Search(_as_points(ijk), only_lowers=True)
    search.find_lowers(ignore)
    search.find_leaves()
    return search.parents()


def join_points(parts: Leaves, leaf_of: Array, points: Array, counts: Array) -> Pair:
    order = leaf_of.argsort(kind="stable")
    places = starts_of(points.take(order))
    records = [order, parts.starts.take(order), starts_of(points).take(order), places[:-1]]
    tables = starts_of(np.bincount(leaf_of)), np.stack(records, axis=1)
    inputs = *(table.astype(np.uint32) for table in tables), parts.masks, counts
    totals = cupy.empty((len(tables[0]) - 1, LEAF.slots), np.uint16)
    rows = cupy.empty(int(places[-1]), np.uint32)
    launch("join.join_points", len(totals) * BLOCK, *map(cupy.asarray, inputs), totals, rows)
    return totals, rows


def _united(origins: Array, masks: Array, axes: int) -> Leaves:
    search = Search(_as_points(origins), masks, axes)
    search.find_lowers(ignore)
    search.find_leaves()
    return search.find_voxels()


def _as_points(origins: Array) -> DevicePoints:
    return device_points(origins, INDEX_SPACE)._replace(defines={})


def _search(ordered: Array, wanted: Array, exact: bool) -> Array:
    count, numbers = len(wanted), cupy.empty(len(wanted), np.int64)
    launch("leaves.search", count, ordered, len(ordered), wanted, count, int(exact), numbers)
    return numbers
