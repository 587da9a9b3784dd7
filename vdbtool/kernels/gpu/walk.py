"""Launchers for ``cuda/walk.cu`` and ``cuda/scan.cu``."""

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.access import LEVELS, Depth, SlotKind, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import offset_of
from vdbtool.kernels.gpu.accessor import Fault, tree_argument
from vdbtool.kernels.gpu.launch import (
    MOST_WARPS,
    address,
    by_value,
    launch,
    launch_together,
    read_back,
    struct,
    zeros,
)

SLOTS = struct(offsets="u8", origins="u8", positions="u8", count="i8", depth="i4", bits="i4")


def masks(grid: GridBuffer, depth: Depth, offsets: Array, kind: SlotKind) -> Array:
    level, node = LEVELS[depth], getattr(grid.layout, LEVELS[depth].name)
    words = cupy.empty((len(offsets), level.slots // 64), np.uint64)
    if depth == Depth.LEAF or kind == SlotKind.CHILD:
        fields = offset_of(node, "mask" if depth == Depth.LEAF else "child_mask"), 0
    else:
        fields = offset_of(node, "tile_mask"), offset_of(node, "child_mask")
    if kind == SlotKind.TILE:
        nodes = tree_argument(grid), offsets, int(depth), level.slots
        launch("walk.mark_tiles", 64 * words.size, *nodes, fields[1], words)
    else:
        sizes = words.size, words.shape[1]
        launch("walk.gather_masks", words.size, grid.data, offsets, *sizes, *fields, words)
    return words


def bit_starts(masks: Array) -> tuple[Array, int]:
    count = masks.size // 8
    starts, scratch = cupy.empty(count + 1, np.int64), zeros(1 + MOST_WARPS, np.uint32)
    launch_together("scan.scan_masks", count, masks, count, scratch, starts)
    low, high = read_back(starts, 2)
    total = high << 32 | low
    step = masks.shape[1] // 8
    return starts if step == 1 else cupy.ascontiguousarray(starts[::step]), total


def list_bits(masks: Array, counted: tuple[Array, int] | None = None) -> Array:
    starts, total = counted or bit_starts(masks.reshape(masks.size // 8, 8))
    positions = cupy.empty(total, np.int64)
    launch("scan.list_bits", masks.size, masks, masks.size, starts, positions)
    return positions


def origins_at(slots: Slots) -> Array:
    ijk = cupy.empty((len(slots.positions), 3), np.int32)
    launch("walk.origins_at", len(ijk), _slots(slots), ijk)
    return ijk


def children_at(grid: GridBuffer, slots: Slots) -> Array:
    offsets, fault = cupy.empty(len(slots.positions), np.int64), Fault()
    tree = tree_argument(grid)
    launch("walk.children_at", len(offsets), tree, _slots(slots), offsets, fault.word)
    if fault.row() is not None:
        raise grid.stray_child()
    return offsets


def values_at(grid: GridBuffer, slots: Slots) -> Array:
    dtype = grid.value_dtype
    values = cupy.empty((len(slots.positions), *dtype.shape), dtype.base)
    launch("walk.values_at", len(values), tree_argument(grid), _slots(slots), values)
    return values


def points_at(grid: GridBuffer, slots: Slots) -> Pair:
    firsts, counts = cupy.empty((2, len(slots.positions)), np.uint64)
    launch("walk.points_at", len(firsts), tree_argument(grid), _slots(slots), firsts, counts)
    return firsts, counts


def _slots(slots: Slots) -> np.ndarray:
    arrays = map(address, (*slots.nodes, slots.positions))
    return by_value(SLOTS, *arrays, len(slots.positions), slots.depth, slots.level.bits)
