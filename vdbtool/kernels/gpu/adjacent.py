"""Launchers for ``cuda/adjacent.cu`` and ``cuda/components.cu``."""

from collections.abc import Mapping

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, ceil_div
from vdbtool.grid.access import STENCIL, TILE_DEPTHS, Depth
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.gpu.launch import WARP, addresses, by_value, launch, struct, zeros
from vdbtool.kernels.gpu.walk import bit_starts

LEAFSET = struct(masks="u8", starts="u8", count="i8")
CELLORIGINS = struct(origins="4u8", counts="4i8")


def select(leaves: Leaves, flags: Array) -> Array:
    masks, is_packed = cupy.ndarray(leaves.masks.shape, np.uint64), int(flags.dtype != bool)
    launch("adjacent.select_voxels", masks.size, _leaf_set(leaves), flags, is_packed, masks)
    return masks


def cells_around(cells: Mapping[Depth, Array], origins: Array, depth: Depth) -> Array:
    levels = [cells.get(level) for level in (Depth.LEAF, *TILE_DEPTHS)]
    counts = (0 if ordered is None else len(ordered) for ordered in levels)
    around = cupy.empty((len(origins), len(STENCIL)), np.int32)
    known = by_value(CELLORIGINS, *addresses(*levels), *counts)
    launch("adjacent.cells_around", around.size, known, origins, len(origins), depth.span, around)
    return around


def count_neighbors(leaves: Leaves, own: Leaves, around: Array) -> Array:
    counts, sets = cupy.empty(own.voxel_count, np.uint8), map(_leaf_set, (leaves, own))
    launch("adjacent.count_neighbors", WARP * len(around), *sets, around, counts)
    return counts


def neighbor_rows(leaves: Leaves, around: Array, offsets: Array) -> Array:
    rows = cupy.empty((leaves.voxel_count, len(offsets)), np.int64)
    directions = int((1 << (offsets + 1) @ (9, 3, 1)).sum())
    launch(
        "adjacent.neighbor_rows", WARP * len(around), _leaf_set(leaves), around, directions, rows
    )
    return rows


def components(leaves: Leaves, around: Array, tile_sizes: Array, axes: int) -> Pair:
    leaf_set, leaf_count, first_tile = _leaf_set(leaves), len(leaves.masks), 1 + leaves.voxel_count
    count = first_tile + len(tile_sizes)
    parents, sizes = zeros(count, np.uint32), zeros(count, np.int64)
    launch("components.flood_leaves", 8 * leaf_count, leaf_set, axes, parents, sizes)
    if len(tile_sizes):
        parents[first_tile:] = cupy.arange(first_tile, count, dtype=np.uint32)
        sizes[first_tile:] = tile_sizes
        tiles = around, leaf_count, len(tile_sizes), first_tile, axes
        launch("components.join_tiles", len(STENCIL) * len(tile_sizes), *tiles, parents)
    launch("components.join_leaves", WARP * leaf_count, leaf_set, around, axes, parents)
    numbers, roots = cupy.empty(count, np.uint32), cupy.empty((ceil_div(count, 512), 8), np.uint64)
    launch("components.find_roots", 64 * roots.size, parents, count, sizes, numbers, roots)
    launch("components.number_rows", count, roots, bit_starts(roots)[0], count, numbers, sizes)
    return numbers, sizes


def _leaf_set(leaves: Leaves) -> np.ndarray:
    return by_value(LEAFSET, *addresses(leaves.masks, leaves.starts), len(leaves.masks))
