"""Refine: each voxel becomes ``factor³`` voxels, which hold what it held."""

import math
from functools import partial

import numpy as np

from vdbtool.arrays import Array, ceil_div
from vdbtool.grid.access import TILE_DEPTHS, Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.grid.volume import Column, Leaves
from vdbtool.kernels.backend import Backend
from vdbtool.ops.bounds import check_reach
from vdbtool.ops.boxes import Boxes, cut, tile_boxes
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.fields import (
    VoxelField,
    pack_field,
    refuse_level_set,
    rows_of,
    unpack_field,
    without_point_count,
)
from vdbtool.ops.regions import LEAF_BYTES, Region, covering, region_of
from vdbtool.ops.scaling import SMALLER_FACTOR, scaled_transform
from vdbtool.progress import AdvanceShare, ignore


def refine(
    grid: GridBuffer, backend: Backend, factor: int = 2, advance: AdvanceShare = ignore
) -> GridBuffer:
    """Voxels give voxels, and tiles give the largest tiles that fit."""
    transform = scaled_transform(grid, factor, is_finer=True)
    refuse_level_set(grid, "refining")
    field = without_point_count(unpack_field(grid, backend))
    old = field.region
    check_reach(grid, old, partial(_reach, factor), SMALLER_FACTOR, backend)
    new = Region(_fine_leaves(field, factor, backend), {})
    if old.tiles:
        new = region_of(new.leaves, _fine_tiles(old, factor, backend), backend)
    advance(0.5)
    columns = [
        Column(column.array, partial(_inherit, new, old, factor, rows_of(column), backend))
        for column in field.columns
    ]
    info = field.info._replace(transform=transform)
    refined = pack_field(VoxelField(info, new, columns), backend, SMALLER_FACTOR)
    advance(0.5)
    return refined


def _reach(factor: int, low: int, high: int) -> tuple[int, int]:
    return low * factor, (high + 1) * factor - 1


def _fine_leaves(field: VoxelField, factor: int, backend: Backend) -> Leaves:
    """The result's rows are known beforehand, and so is a bound on its leaves."""
    leaves = field.region.leaves
    if not leaves.voxel_count:
        return backend.leaves.unite(leaves.origins, leaves.masks)  # which drops empty ones
    across = ceil_div(factor + LEAF.span - math.gcd(factor, LEAF.span), LEAF.span)
    most = min(len(leaves.origins) * factor**3, leaves.voxel_count * across**3)
    row_bytes = sum(column.array.stored.itemsize for column in field.columns)
    size = 2 * LEAF_BYTES * most + leaves.voxel_count * factor**3 * row_bytes
    MemoryBudget(backend, field.info.grid_type, remedy=SMALLER_FACTOR).check_least(size)
    return backend.leaves.unite(*backend.resample.fine_pieces(leaves, factor, most))


def _fine_tiles(old: Region, factor: int, backend: Backend) -> dict[Depth, list[Array]]:
    low, high, rows = tile_boxes(old, backend)
    boxes, tiles = Boxes(low * factor, high * factor, rows), {}
    for depth in reversed(TILE_DEPTHS):
        boxes = cut(boxes, depth.span, backend, SMALLER_FACTOR)
        is_whole = boxes.volumes == depth.span**3
        tiles[depth], boxes = [boxes.low[is_whole].astype(np.int32)], boxes.where(~is_whole)
    return tiles


def _inherit(
    new: Region, old: Region, factor: int, rows: Array, backend: Backend, out: Array
) -> None:
    out[:1] = rows[:1]
    backend.resample.inherit(new.leaves, old.leaves, factor, rows[1:], out[1:])
    for depth, origins in new.tiles.items():
        parents = (origins // np.int64(factor)).astype(np.int32)
        out[new.tile_rows(depth)] = rows[covering(old, parents, Depth.LOWER, backend)]
