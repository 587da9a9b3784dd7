"""Launchers for ``cuda/resample.cu``."""

import math

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.gpu.launch import WARP, addresses, by_value, launch, read_back, struct, zeros

LEAVES = struct(origins="u8", masks="u8", starts="u8", count="i8")


def coarse_pieces(fine: Leaves, factor: int) -> Pair:
    origins, masks = _room(len(fine.origins))
    launch("resample.coarsen_masks", masks.size, _leaves(fine), factor, origins, masks)
    return origins, masks


def fine_pieces(coarse: Leaves, factor: int, most: int) -> Pair:
    (origins, masks), made = _room(most), zeros(2, np.uint32)
    places = len(coarse.origins) * factor**3
    launch("resample.refine_masks", places, _leaves(coarse), factor, made, origins, masks)
    low, high = read_back(made, 2)
    count = high << 32 | low
    return origins[:count], masks[:count]


def parent_rows(fine: Leaves, coarse: Leaves, factor: int) -> Array:
    numbers = cupy.empty(fine.voxel_count, np.uint32)
    _inherit(fine, coarse, factor, 4, 1, None, numbers)
    return numbers


def inherit(fine: Leaves, coarse: Leaves, factor: int, rows: Array, out: Array) -> None:
    row_bytes = rows.itemsize * math.prod(rows.shape[1:])
    unit = math.gcd(16, row_bytes, *addresses(rows, out))
    _inherit(fine, coarse, factor, unit, row_bytes // unit, rows, out)


def group_by_two(fine: Leaves, coarse: Leaves) -> Pair:
    sets, count = (_leaves(fine), _leaves(coarse)), len(coarse.origins)
    zeroed = zeros(9 * count + 1, np.uint32)
    octants, totals = zeroed[: 8 * count], zeroed[8 * count :]
    launch("resample.list_octants", len(fine.origins), *sets, octants, totals)
    firsts = totals.cumsum(dtype=np.uint32)
    order = cupy.empty(fine.voxel_count, np.uint32)
    starts = cupy.empty(coarse.voxel_count + 1, np.uint32)
    launch("resample.group_children", WARP * count + 1, *sets, octants, firsts, order, starts)
    return order, starts


def _inherit(
    fine: Leaves, coarse: Leaves, factor: int, unit: int, width: int, rows: Array | None, out: Array
) -> None:
    if not fine.voxel_count:
        return
    family = _leaves(fine), _leaves(coarse), factor
    holders = cupy.empty(len(fine.origins), np.uint32)
    launch("resample.find_holders", len(holders), *family, holders)
    launch("resample.inherit_rows", fine.masks.size, *family, holders, unit, width, rows, out)


def _room(count: int) -> Pair:
    return cupy.ndarray((count, 3), np.int32), cupy.ndarray((count, 8), np.uint64)


def _leaves(leaves: Leaves) -> np.ndarray:
    return by_value(LEAVES, *addresses(*leaves[:3]), len(leaves.origins))
