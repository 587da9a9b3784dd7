"""Launchers for ``cuda/leaves.cu`` and ``cuda/join.cu``. ``unite`` is a build of origins."""

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, starts_of
from vdbtool.grid.layout import LEAF
from vdbtool.grid.transform import INDEX_SPACE
from vdbtool.grid.volume import Leaves, Parents
from vdbtool.kernels.gpu.launch import BLOCK, launch
from vdbtool.kernels.gpu.search import Search, device_points
from vdbtool.progress import ignore


def unite(origins: Array, masks: Array) -> Leaves:
    search = Search(device_points(origins, INDEX_SPACE), masks)
    search.find_lowers(ignore)
    search.find_leaves()
    return search.find_voxels()


def find(leaves: Leaves, origins: Array) -> Array:
    return _search(leaves.origins, origins, exact=True)


def count_before(leaves: Leaves, origins: Array) -> Array:
    return _search(leaves.origins, origins, exact=False)


def voxel_map(new: Leaves, old: Leaves) -> Array:
    rows, found = cupy.empty(new.voxel_count, np.int64), find(old, new.origins)
    sets = new.masks, new.starts, found, len(found), old.masks, old.starts
    launch("leaves.map_voxels", new.masks.size, *sets, rows)
    return rows


def parents(ijk: Array) -> Parents:
    search = Search(device_points(ijk, INDEX_SPACE), only_lowers=True)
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


def _search(ordered: Array, wanted: Array, exact: bool) -> Array:
    count, numbers = len(wanted), cupy.empty(len(wanted), np.int64)
    launch("leaves.search", count, ordered, len(ordered), wanted, count, int(exact), numbers)
    return numbers
