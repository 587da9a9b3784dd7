"""Read what a grid on the host holds at places that a descent or a walk has found and checked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid import layout
from vdbtool.grid.access import LEVELS, Depth, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import CODE_BITS, GridClass, GridType, offset_of


class Places(NamedTuple):
    """Slots of nodes at one depth. At the root, ``node`` is a table entry and ``slot`` unused."""

    depth: Depth
    node: np.ndarray  #: int64 byte offsets
    slot: np.ndarray  #: int64


def places_of(slots: Slots) -> Places:
    node, slot = slots.split()
    return Places(slots.depth, slots.nodes.offsets.take(node), slot)


def sample_dtype(dtype: np.dtype) -> np.dtype:
    """The type of a value that is interpolated between values of ``dtype``."""
    is_narrow_float = dtype.base.kind == "f" and dtype.base.itemsize <= 4
    return np.dtype((np.float32 if is_narrow_float else np.float64, dtype.shape))


def has_points(grid: GridBuffer) -> bool:
    """Whether this is a point grid, or the uint32 grid that older NanoVDB used for one."""
    of_points = grid.header["grid_class"] in (GridClass.POINT_INDEX, GridClass.POINT_DATA)
    return grid.grid_type == GridType.POINTS or (grid.grid_type == GridType.UINT32 and of_points)


def read_field(grid: GridBuffer, level: str, nodes: np.ndarray, field: str) -> np.ndarray:
    """One field of each ``entry``, ``upper``, ``lower`` or ``leaf`` node at these offsets."""
    struct = getattr(grid.layout, level)
    return grid.gather(nodes + offset_of(struct, field), struct[field])


def read_bits(grid: GridBuffer, places: Places, mask: str) -> np.ndarray:
    """Each slot's bit in one of its node's masks."""
    start = offset_of(getattr(grid.layout, places.depth.name.lower()), mask)
    return grid.data[places.node + start + (places.slot >> 3)] >> (places.slot & 7) & 1 != 0


def slot_offsets(grid: GridBuffer, places: Places) -> np.ndarray:
    """Where upper or lower nodes keep these slots' tile values or child offsets."""
    struct = getattr(grid.layout, places.depth.name.lower())
    return places.node + offset_of(struct, "table") + places.slot * struct["table"].base.itemsize


def read_children(grid: GridBuffer, places: Places) -> np.ndarray:
    """The checked offsets of the children in these slots of upper or lower nodes."""
    children = places.node + grid.gather(slot_offsets(grid, places), "<i8")
    grid.check_children(Depth(places.depth - 1).name.lower(), children)
    return children


def read_background(grid: GridBuffer) -> np.ndarray:
    """One row: what a lookup gives outside every root tile."""
    nowhere = np.zeros(1, np.int64)
    return read_values(grid, Places(Depth.BACKGROUND, nowhere, nowhere))


def read_active(grid: GridBuffer, places: Places) -> np.ndarray:
    if places.depth == Depth.BACKGROUND:
        return np.zeros(len(places.node), bool)
    if places.depth == Depth.ROOT:
        return read_field(grid, "entry", places.node, "active") != 0
    return read_bits(grid, places, "mask" if places.depth == Depth.LEAF else "tile_mask")


def read_values(grid: GridBuffer, places: Places) -> np.ndarray:
    """Decoded values, of ``value_dtype``."""
    if places.depth == Depth.LEAF:
        return _voxel_values(grid, places)
    if places.depth == Depth.BACKGROUND:
        values = np.repeat([grid.root["background"]], len(places.node), axis=0)
    elif places.depth == Depth.ROOT:
        values = read_field(grid, "entry", places.node, "value")
    else:
        values = grid.gather(slot_offsets(grid, places), grid.layout.value)
    return values.astype(grid.value_dtype.base, copy=False)


def point_counts(grid: GridBuffer, voxels: Places) -> np.ndarray:
    """How many points each voxel has, as uint64."""
    through, before = (_points_before(grid, voxels.node, voxels.slot + n) for n in (1, 0))
    return (through - before).astype(np.uint64)


def point_ranges(grid: GridBuffer, voxels: Places) -> tuple[np.ndarray, np.ndarray]:
    """The first row and the number of rows of each voxel's points, not yet checked."""
    field = "first" if grid.grid_type == GridType.POINTS else "min"
    first = read_field(grid, "leaf", voxels.node, field).astype(np.uint64)
    return first + _points_before(grid, voxels.node, voxels.slot), point_counts(grid, voxels)


def _points_before(grid: GridBuffer, leaves: np.ndarray, slot: np.ndarray) -> np.ndarray:
    totals = "totals" if grid.grid_type == GridType.POINTS else "values"
    return _leaf_items(grid, totals, leaves, slot - 1) * (slot > 0)


def _voxel_values(grid: GridBuffer, voxels: Places) -> np.ndarray:
    match grid.grid_type:
        case GridType.MASK:
            return read_bits(grid, voxels, "mask")
        case GridType.BOOL:
            return read_bits(grid, voxels, "values")
        case GridType.INDEX:
            return _indices(grid, voxels)
        case GridType.DENSE_INDEX:
            return read_field(grid, "leaf", voxels.node, "first") + voxels.slot.astype(np.uint64)
        case GridType.POINTS:
            return point_counts(grid, voxels)
        case quantized if quantized in CODE_BITS:
            return _dequantized(grid, voxels)
    return _leaf_items(grid, "values", voxels.node, voxels.slot)


def _leaf_items(grid: GridBuffer, field: str, leaves: np.ndarray, index: np.ndarray) -> np.ndarray:
    array = grid.layout.leaf[field]
    item = np.dtype((array.base, array.shape[1:]))
    return grid.gather(leaves + offset_of(grid.layout.leaf, field) + index * item.itemsize, item)


def _indices(grid: GridBuffer, voxels: Places) -> np.ndarray:
    """The leaf's first index plus the active voxels before this one, or 0 if it is inactive."""
    word = _leaf_items(grid, "mask", voxels.node, voxels.slot >> 6)
    x, bit = (voxels.slot >> 6).astype(np.uint64), (voxels.slot & 63).astype(np.uint64)
    counts = read_field(grid, "leaf", voxels.node, "counts")
    in_earlier_words = np.where(x, counts >> 9 * (x - 1) & 511, 0)
    in_word = np.bitwise_count(word & (1 << bit) - 1)
    first = read_field(grid, "leaf", voxels.node, "first")
    return (first + in_earlier_words + in_word) * (word >> bit & 1)


def _dequantized(grid: GridBuffer, voxels: Places) -> np.ndarray:
    bits = grid.code_bits(voxels.node)
    position = voxels.slot * bits  # no code crosses a 16-bit word
    words = voxels.node + offset_of(grid.layout.leaf, "codes") + (position >> 4) * 2
    code = (grid.gather(words, "<u2") >> (position & 15) & (1 << bits) - 1).astype(np.float32)
    step, base = (read_field(grid, "leaf", voxels.node, field) for field in ("step", "base"))
    with np.errstate(all="ignore"):
        return code * step + base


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
        deeper = read_bits(grid, Places(depth, node, slot), "child_mask")
        yield rows[~deeper], Places(depth, node[~deeper], slot[~deeper])
        node = read_children(grid, Places(depth, node[deeper], slot[deeper]))
        rows = rows[deeper]
    slot = layout.LEAF.slot(*(axis[rows] for axis in axes)).astype(np.int64)
    yield rows, Places(Depth.LEAF, node, slot)
